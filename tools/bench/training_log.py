"""Text in the shapes that training jobs print, with seeded random figures."""

import random
from collections.abc import Callable
from datetime import datetime, timedelta

STEPS = 250_000


def _megatron(step: int, now: datetime, dice: random.Random) -> str:
    return (
        f" [{now:%Y-%m-%d %H:%M:%S}] iteration {step:8d}/{STEPS:8d} | consumed samples: "
        f"{step * 512:12d} | elapsed time per iteration (ms): {dice.gauss(1840, 25):.1f} | "
        f"learning rate: {3e-4 * (1 - step / STEPS):.6E} | global batch size:   512 | lm loss: "
        f"{dice.gauss(2.4, 0.1):.6E} | loss scale: 1.0 | grad norm: {dice.uniform(0.2, 2):.3f} | "
        "number of skipped iterations:   0 | number of nan iterations:   0 |\n"
    )


def _trainer(step: int, _: datetime, dice: random.Random) -> str:
    figures = {
        "loss": round(dice.gauss(1.7, 0.2), 4),
        "grad_norm": dice.uniform(0.2, 2),
        "learning_rate": 5e-5 * (1 - step / STEPS),
        "epoch": round(3 * step / STEPS, 2),
    }
    return f"{figures}\n"


def _logger(step: int, now: datetime, dice: random.Random) -> str:
    return (
        f"{now:%Y-%m-%d %H:%M:%S},{now.microsecond // 1000:03d} - train - INFO - step: {step}  "
        f"loss: {dice.gauss(3.1, 0.1):7.4f}  memory: 61.42GiB(77.63%)  "
        f"tokens/s: {int(dice.gauss(6200, 40)):,}  mfu: {dice.gauss(36, 0.3):.2f}%\n"
    )


def _progress_bar(step: int, _: datetime, dice: random.Random) -> str:
    rate = dice.gauss(4.2, 0.1)
    spent, left = timedelta(seconds=step // 4), timedelta(seconds=(STEPS - step) // rate)
    bar = "█" * (10 * step // STEPS)
    return (
        f"{100 * step // STEPS:3d}%|{bar:10}| {step}/{STEPS} [{spent}<{left}, {rate:5.2f}it/s, "
        f"loss={dice.gauss(0.8, 0.1):.3f}]\n"
    )


_STYLES: list[Callable[[int, datetime, random.Random], str]] = [
    _megatron,
    _trainer,
    _logger,
    _progress_bar,
]


def training_log(rank: int, size: int) -> bytes:
    """Returns whole lines, of at least `size` bytes. The rank chooses their style and figures."""
    dice, now = random.Random(rank), datetime(2025, 3, 1)
    text, step = bytearray(), 0
    while len(text) < size:
        step += 1
        now += timedelta(seconds=dice.gauss(1.84, 0.02))
        text += _STYLES[rank % len(_STYLES)](step, now, dice).encode()
    return bytes(text)
