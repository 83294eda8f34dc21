"""Real frameworks: the kinds that were held out. Each imports only its own framework."""

import os
import signal
import time
from datetime import timedelta

from scenario import FOREVER, GUILTY, line_up, main


def lightning_stuck():
    """A rank's training_step hangs, and the others time out in backward()."""
    import torch
    from lightning_job import train

    def read_batch(number):
        if number == 3:
            line_up()
            torch.distributed.group.WORLD.set_timeout(timedelta(seconds=3))
            if GUILTY:
                time.sleep(FOREVER)  # The verdict shows this line.

    train(read_batch)


def hugging_face_stops_alone():
    """A callback stops training on one rank only, which then waits in another collective."""
    import torch
    from hugging_face_job import Samples, TrainerCallback, train

    class StopEarly(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step == 5:
                line_up()
                torch.distributed.group.WORLD.set_timeout(timedelta(seconds=3))
                control.should_training_stop = GUILTY

    train(Samples(), StopEarly())


def jax_late():
    """A process is busy when the others give up on jax.distributed.initialize."""
    import jax

    line_up()
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    jax.distributed.initialize(initialization_timeout=4)


def tensorflow_killed():
    """A worker is killed between two steps."""
    from tensorflow_job import start

    step = start()
    if GUILTY:
        os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(100):
        step()


if __name__ == "__main__":
    main(globals())
