"""The real Hugging Face Trainer, with a model of five weights."""

import time
from datetime import timedelta

import torch
from scenario import FOREVER, GUILTY, line_up, main
from transformers import Trainer, TrainerCallback, TrainingArguments


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, inputs):
        return {"loss": self.layer(inputs).square().mean()}


class Samples(torch.utils.data.Dataset):
    def __init__(self, readable=10**6):
        self.readable = readable

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        self.readable -= 1
        if self.readable < 0:
            raise OSError("image file is truncated (7 bytes not processed)")
        return {"inputs": torch.ones(4)}


def train(samples, *callbacks):
    arguments = TrainingArguments(
        "out", use_cpu=True, ddp_backend="gloo", max_steps=20, logging_steps=1, save_strategy="no"
    )
    Trainer(Regression(), arguments, train_dataset=samples, callbacks=list(callbacks)).train()


def bad_sample():
    """A rank cannot read a sample, while rank 0 draws a progress bar."""
    train(Samples(readable=40) if GUILTY else Samples())


def stuck_callback():
    """A rank's callback hangs in an upload, and the others time out inside the Trainer."""

    class Upload(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step == 3:
                line_up()
                torch.distributed.group.WORLD.set_timeout(timedelta(seconds=3))
                if GUILTY:
                    time.sleep(FOREVER)  # The verdict shows this line.

    train(Samples(), Upload())


if __name__ == "__main__":
    main(globals())
