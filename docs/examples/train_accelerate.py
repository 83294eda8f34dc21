"""Hugging Face Accelerate. Muster starts one `accelerate launch` a host, which starts the rest.

    muster run -H n1,n2 -- accelerate launch --multi_gpu --num_processes 4 \\
        --num_machines {num_nodes} --machine_rank {node_rank} \\
        --main_process_ip {master_addr} --main_process_port {master_port} train_accelerate.py
"""

import torch
from accelerate import Accelerator


def train(
    accelerator: Accelerator, model: torch.nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    torch.manual_seed(accelerator.process_index)
    model, optimizer = accelerator.prepare(model, optimizer)
    for _ in range(10):
        inputs = torch.randn(32, 4, device=accelerator.device)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()


def main() -> None:
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)  # First, as train.py explains.
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    train(accelerator, model, optimizer)
    weights = model.weight.sum().item()
    print(f"rank {accelerator.process_index} of {accelerator.num_processes} weights {weights}")
    accelerator.free_memory()
    accelerator.end_training()


if __name__ == "__main__":
    main()
