"""A plain DistributedDataParallel script, as written for torchrun. It knows nothing of Muster.

muster run -n 4 -- python train.py
"""

import hashlib

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def train(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    replica = DistributedDataParallel(model)
    # Each rank draws other data, so the weights stay equal only if the gradients are shared.
    torch.manual_seed(dist.get_rank())
    for step in range(31):
        inputs = torch.randn(32, 4)
        loss = torch.nn.functional.mse_loss(replica(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and step % 10 == 0:
            print(f"step {step} loss {loss.item():.6f}")


def main() -> None:
    model = torch.nn.Linear(4, 1)
    # The first optimizer imports modules that would keep an existing process group alive for
    # good, and gloo's threads can abort a process in which they outlive the interpreter.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    dist.init_process_group("gloo")
    train(model, optimizer)
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    digest = hashlib.sha256(repr(weights).encode()).hexdigest()[:12]
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} weights {digest}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
