"""Failures of processes and hosts. The ranks that are well wait in the stand-in's collective."""

import importlib
import signal
import sys
import time
import traceback

from nccl_job import start, step
from scenario import FOREVER, GUILTY, line_up, main, own


def survived_error():
    """The others log a traceback and carry on. The culprit exits 3 without a word."""
    start()
    if not GUILTY:
        try:
            raise TimeoutError("the metrics server did not answer")
        except TimeoutError:
            traceback.print_exc()
    step()
    if GUILTY:
        sys.exit(3)
    step()


def failed_saves():
    """A rank raises. On SIGTERM each of the others fails to save, or outlasts the grace."""

    def save(*_):
        if own.random() < 0.3:
            time.sleep(FOREVER)
        raise PermissionError("cannot write checkpoint.pt")

    signal.signal(signal.SIGTERM, signal.SIG_DFL if GUILTY else save)
    start()
    line_up()
    assert not GUILTY, "the loss diverged"
    step()


def same_error_everywhere():
    """Every rank lacks a package."""
    line_up()
    importlib.import_module("flash_attn")


def debugger():
    """A rank without stdin reaches breakpoint()."""
    start()
    if GUILTY:
        breakpoint()
    step()


def train_on():
    start()
    print("ready", flush=True)
    for _ in range(FOREVER):
        step()
        time.sleep(1)


def signalled():
    """The user sends one rank a signal for which it has no handler."""
    train_on()


def host_crash():
    """A host loses its power."""
    train_on()


def launcher_cut_off():
    """The launcher's own network goes down, so all the hosts fall silent together."""
    train_on()


if __name__ == "__main__":
    main(globals())
