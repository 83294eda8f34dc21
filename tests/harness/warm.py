"""Finds the interpreters that wait under --warm."""

import time
from collections.abc import Callable

from harness.process import wait_until
from harness.procfs import Proc

# A standby that has read its journal to the end reads it again within this many seconds.
_LONGEST_REST = 0.5


def standbys(processes: list[Proc]) -> list[Proc]:
    return [proc for proc in processes if proc.name in ("warm-importing", "warm-ready")]


def await_standbys(processes: Callable[[], list[Proc]], count: int, timeout: float = 300) -> None:
    """Returns when so many standbys have made every import that their tasks had made by now."""
    ready_since = time.monotonic()

    def rested() -> bool:
        nonlocal ready_since
        if [proc.name for proc in standbys(processes())] != ["warm-ready"] * count:
            ready_since = time.monotonic()
        return time.monotonic() - ready_since > 1.2 * _LONGEST_REST

    wait_until(rested, f"{count} standbys to be ready", timeout)
