"""JAX: the real one, or among hundreds of tasks the stand-in."""

import os
import signal

import jax
from jax.experimental.multihost_utils import sync_global_devices
from scenario import GUILTY, line_up, main


def start(**timeouts):
    line_up()
    jax.distributed.initialize(**timeouts)
    sync_global_devices("start")


def exception():
    """A process raises, and then waits at the shutdown barrier for JAX's default of 300 s."""
    start()
    if GUILTY:
        raise ValueError("bad batch")
    sync_global_devices("step")


def killed():
    """A process is killed, and the others lose it in Gloo or in the coordination service."""
    start()
    if GUILTY:
        os.kill(os.getpid(), signal.SIGKILL)
    sync_global_devices("step")


def exception_among_hundreds():
    """A process raises. When the shutdown barrier times out, all end with the same words."""
    start(shutdown_timeout_seconds=5)
    if GUILTY:
        raise ValueError("bad batch")
    sync_global_devices("step")


if __name__ == "__main__":
    main(globals())
