"""Real Lightning, with a model of five weights."""

import lightning
import torch
from scenario import GUILTY, SIZE, main


class Regression(lightning.LightningModule):
    def __init__(self, before_step):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.before_step = before_step

    def training_step(self, batch, number):
        self.before_step(number)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def train(before_step):
    trainer = lightning.Trainer(
        accelerator="cpu", strategy="ddp", devices=SIZE, max_epochs=1, logger=False
    )
    trainer.fit(Regression(before_step), torch.utils.data.DataLoader(torch.ones(64, 4)))


def exception():
    """A rank's training_step raises, and Lightning tears down before the traceback is printed."""

    def check_loss(number):
        if GUILTY and number == 3:
            raise FloatingPointError("the loss is nan")

    train(check_loss)


if __name__ == "__main__":
    main(globals())
