"""Finds the interpreters that wait under --warm."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from harness.process import wait_until
from harness.procfs import Proc


def standbys(processes: list[Proc]) -> list[Proc]:
    return [proc for proc in processes if proc.name in ("warm-importing", "warm-ready")]


def _count_waits(pid: int) -> int:
    """How often the main thread has blocked, or 0 if the process has ended."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])
    return 0


def await_standbys(processes: Callable[[], list[Proc]], count: int, timeout: float = 300) -> None:
    """Returns when so many standbys have made every import that their tasks had made by now.

    That is so when each has read its journal between two rests, and has found nothing to import.
    """
    waits_when_ready: dict[int, int] = {}

    def rested() -> bool:
        waits = {proc.pid: _count_waits(proc.pid) for proc in standbys(processes())}
        names = {proc.pid: proc.name for proc in standbys(processes())}
        if len(waits) != count or names != dict.fromkeys(waits, "warm-ready"):
            waits_when_ready.clear()
            return False
        if waits_when_ready.keys() != waits.keys():
            waits_when_ready.clear()
            waits_when_ready.update(waits)
        # The first wait may follow a read from before this call, and the third is a margin.
        return all(waits[pid] >= before + 3 for pid, before in waits_when_ready.items())

    wait_until(rested, f"{count} standbys to be ready", timeout)
