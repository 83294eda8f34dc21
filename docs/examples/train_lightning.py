"""PyTorch Lightning. As under torchrun, the Trainer must be told the job's shape.

muster run -H n1,n2 --per-host 2 -- python train_lightning.py --nodes {num_nodes} --devices 2
"""

import argparse
import gc

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--devices", type=int, default=1)
    args = parser.parse_args()

    inputs = torch.randn(256, 4)
    data = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=16)
    model = Regression()
    trainer = lightning.Trainer(
        strategy="ddp", num_nodes=args.nodes, devices=args.devices, max_epochs=2, barebones=True
    )
    trainer.fit(model, data)
    weights = model.layer.weight.sum().item()
    print(f"rank {trainer.global_rank} of {trainer.world_size} weights {weights}")


if __name__ == "__main__":
    main()
    # Lightning leaves gloo's threads running, which can abort the process as it exits.
    gc.collect()
    torch.distributed.destroy_process_group()
