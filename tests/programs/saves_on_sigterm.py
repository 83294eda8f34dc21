"""DDP with DataLoader workers. On SIGTERM, the ranks agree to stop, and each saves a file."""

import os
import signal
import time

import torch
import torch.distributed as dist

signals = []
signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
batches = iter(torch.utils.data.DataLoader(range(10**6), batch_size=4, num_workers=2))


def step():
    model(next(batches).float()).sum().backward()
    time.sleep(0.02)


step()
print("training\n", end="", flush=True)
stop = torch.zeros(1)
while not stop:
    step()
    stop += len(signals)
    dist.all_reduce(stop)
# These steps fail if the workers are gone.
for _ in range(10):
    step()
torch.save(model.state_dict(), f"saved-{os.environ['RANK']}")
print(f"saved after {len(signals)} signals\n", end="", flush=True)
dist.destroy_process_group()
