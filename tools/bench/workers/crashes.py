"""crashes.py NOTES: DDP that resumes from a checkpoint. Rank 2 raises when NOTES/fail is there.

Each rank adds the time of its first optimizer step to NOTES/stepped.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def note(file: Path) -> None:
    with file.open("a") as times:
        times.write(f"{time.time()}\n")


def main(notes: Path) -> None:
    dist.init_process_group("gloo")
    model = torch.nn.Linear(64, 64)
    checkpoint = notes / f"model-{dist.get_rank()}"
    restarted = checkpoint.exists()
    if restarted:
        model.load_state_dict(torch.load(checkpoint))
    else:
        torch.save(model.state_dict(), checkpoint)
    replica = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(1 if restarted else sys.maxsize):
        optimizer.zero_grad()
        replica(torch.randn(32, 64)).square().mean().backward()
        optimizer.step()
        if step == 0:
            note(notes / "stepped")
        # This stands for the time in which a GPU works.
        time.sleep(0.05)
        if not restarted and os.environ["RANK"] == "2" and (notes / "fail").exists():
            note(notes / "failed")
            raise ValueError("bad batch")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
