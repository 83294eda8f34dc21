"""A data set for a DataLoader's worker."""

import time

import torch

from pace import FOR_EVER, STEPS


class Samples(torch.utils.data.Dataset):
    def __init__(self, stuck_at):
        self.stuck_at = stuck_at

    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if index == self.stuck_at:
            time.sleep(FOR_EVER)  # line: sample
        return torch.ones(4)
