"""Data-parallel training for docs/recipes.md. It knows nothing of Muster, and needs no GPU.

muster run -n 2 -- python fit.py --checkpoint model.pt
"""

import argparse
import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist


def train_step(weights: torch.Tensor, step: int, lr: float) -> float:
    """Fits a linear model to this rank's next batch, in step with the others. Returns the loss."""
    torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(32, 4)
    errors = inputs @ weights - inputs.sin().sum(dim=1)
    gradient = 2 * errors @ inputs / len(inputs)
    dist.all_reduce(gradient)
    weights -= lr * gradient / dist.get_world_size()
    return errors.square().mean().item()


def load(path: Path | None) -> tuple[int, torch.Tensor]:
    """Returns the last saved step and its weights. Only rank 0's host needs to have the file."""
    state = [(0, torch.zeros(4))]
    if dist.get_rank() == 0 and path and path.exists():
        state = [torch.load(path)]
        print(f"resuming after step {state[0][0]}")
    dist.broadcast_object_list(state)
    return state[0]


def save(step: int, weights: torch.Tensor, path: Path) -> None:
    """A crash while saving leaves the last checkpoint whole."""
    draft = path.with_suffix(".draft")
    torch.save((step, weights), draft)
    os.replace(draft, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="the file to save to and resume from")
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()

    signals = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    saved_step, weights = load(arguments.checkpoint)
    for step in range(saved_step + 1, arguments.steps + 1):
        # A recipe's extra lines go here.
        loss = train_step(weights, step, arguments.lr)
        # Ranks get a signal at slightly different times, so they agree on the last step.
        stopping = torch.tensor(len(signals))
        dist.all_reduce(stopping)
        if rank == 0 and (step % 100 == 0 or step == arguments.steps or stopping):
            if arguments.checkpoint:
                save(step, weights, arguments.checkpoint)
            print(f"step {step} loss {loss:.3f}" + (", stopping" if stopping else ""))
        if stopping:
            break
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
