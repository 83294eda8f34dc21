"""A plain DistributedDataParallel script, as written for torchrun. It knows nothing of Muster.

muster run -n 4 -- python train.py
"""

import hashlib

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    # Each rank draws other data, so the weights stay equal only if the gradients are shared.
    torch.manual_seed(rank)
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(31):
        inputs = torch.randn(32, 4)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 10 == 0:
            print(f"step {step} loss {loss.item():.6f}")

    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    digest = hashlib.sha256(repr(weights).encode()).hexdigest()[:12]
    print(f"rank {rank} of {dist.get_world_size()} weights {digest}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
