"""What a test needs in order to pass when the machine holds up one of its processes."""

import contextlib
import os
import re
import signal
from pathlib import Path

from harness.process import wait_until
from harness.procfs import is_stopped

# In seconds: a time-out that a test waits out, but that healthy processes must beat until then.
SHORT_TIMEOUT = 8

_DELAY_NOTICE = re.compile(r"^muster: (waiting |the file system of \S+ has not answered).*\n", re.M)


def without_delay_notices(stderr: str) -> str:
    """Leaves out what Muster says only because a step takes some seconds."""
    return _DELAY_NOTICE.sub("", stderr)


def suspend(pid: int) -> None:
    """Sends SIGSTOP, and waits for it to act: until then the process's other threads run on."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: is_stopped(pid), f"pid {pid} to stop")


def open_files(pid: int) -> list[str]:
    """What a process's descriptors stand for, less those that it closes while they are read."""
    targets = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(descriptor))
    return targets
