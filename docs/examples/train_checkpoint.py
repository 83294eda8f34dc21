"""DistributedDataParallel training that resumes from its checkpoint, and so survives a restart.

muster run -H n1,n2,n3,n4 --spares 1 -- python train_checkpoint.py /shared/model.pt
"""

import argparse
import hashlib
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def save(state: dict[str, object], path: Path) -> None:
    """A crash while saving leaves the last checkpoint whole."""
    draft = path.with_suffix(".draft")
    torch.save(state, draft)
    os.replace(draft, path)


def train(model: torch.nn.Module, optimizer: torch.optim.Optimizer, path: Path, steps: int) -> None:
    first = 0
    if path.exists():
        state = torch.load(path)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first = state["step"]
    print(f"starting at step {first}")
    replica = DistributedDataParallel(model)
    for step in range(first, steps):
        # A step's data depends on nothing that a restart could change.
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
        inputs = torch.randn(32, 4)
        loss = torch.nn.functional.mse_loss(replica(inputs), inputs.sin().sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and (step + 1) % 100 == 0:
            states = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save({"step": step + 1, **states}, path)
            print(f"saved step {step + 1}, loss {loss.item():.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a file that every host can read")
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    # One tensor, so that gradients are summed in the same order before and after a restart.
    model = torch.nn.Linear(4, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    dist.init_process_group("gloo")
    train(model, optimizer, arguments.checkpoint, arguments.steps)
    digest = hashlib.sha256(repr(model.weight.tolist()).encode()).hexdigest()[:12]
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} weights {digest}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
