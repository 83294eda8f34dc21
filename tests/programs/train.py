"""train.py FAULT RANK: PyTorch training in which that rank hangs, in the job's first attempt.

With the fault `mount`, every rank reads a file, and it is for the test to make that hang.
"""

import ctypes
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

import data
import spinning
from pace import BAD_STEP, FOR_EVER, STEP_SECONDS, STEPS, note_hang

FAULT = sys.argv[1]
GUILTY = os.environ["RANK"] == sys.argv[2] and os.environ["MUSTER_ATTEMPT"] == "0"


def misbehave():
    if FAULT in ("sleep", "fsdp", "spin-in-collective", "spin-anywhere"):
        time.sleep(FOR_EVER)  # line: sleep
    elif FAULT == "deadlock":
        # Calls through PyDLL keep the GIL.
        lock = ctypes.PyDLL(None).pthread_mutex_lock
        mutex = ctypes.create_string_buffer(64)
        lock(mutex)
        lock(mutex)  # line: deadlock
    elif FAULT == "loop":
        tries = 0
        while tries >= 0:  # line: loop
            tries += 1  # line: loop
    elif FAULT == "sigstop":
        os.kill(os.getpid(), signal.SIGSTOP)  # line: sigstop


def read_shard():
    with open("/run/dataset/shard", "rb") as file:  # line: mount
        file.read()


def make_model():
    model = torch.nn.Linear(4, 4)
    if FAULT == "fsdp":
        from torch.distributed.fsdp import fully_shard

        return fully_shard(model, mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))
    # The first DDP model costs as much CPU as importing PyTorch, so only some faults have one.
    if FAULT in ("sleep", "loader", "deadlock"):
        return torch.nn.parallel.DistributedDataParallel(model)
    return model


def sum_loss(loss, step):
    if FAULT == "spin-in-collective":
        dist.all_reduce(loss, group=spinning.Group())
    elif FAULT == "spin-anywhere":
        # With a GPU the collective returns at once, and whichever line needs its result waits.
        result = dist.all_reduce(loss, group=spinning.Group(), async_op=True)
        result.wait()
    elif FAULT == "different" and GUILTY and step == BAD_STEP:
        losses = [torch.empty_like(loss) for _ in range(dist.get_world_size())]
        dist.all_gather(losses, loss)  # line: different
    else:
        dist.all_reduce(loss)  # line: all_reduce


def main():
    torch.set_num_threads(1)
    if FAULT == "init":
        note_hang()
        if GUILTY:
            time.sleep(FOR_EVER)  # line: init
    dist.init_process_group("gloo")
    model = make_model()
    samples = data.Samples(stuck_at=BAD_STEP if GUILTY and FAULT == "loader" else None)
    batches = iter(torch.utils.data.DataLoader(samples, num_workers=int(FAULT == "loader")))
    for step in range(STEPS):
        time.sleep(STEP_SECONDS)
        if step == BAD_STEP:
            note_hang()
            if FAULT == "mount":
                read_shard()
            elif GUILTY and FAULT == "skipped":
                break
            elif GUILTY:
                misbehave()
        batch = next(batches)  # line: loader
        loss = model(batch).sum()
        loss.backward()
        sum_loss(loss.detach().reshape(1), step)
    dist.barrier()  # line: skipped
    print("finished")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
