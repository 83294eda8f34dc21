"""Finds live processes through /proc, so that tests can end them by pid and never by name."""

import contextlib
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Proc:
    pid: int
    parent: int
    # Its pid as it sees it, and as Muster reports it. Differs from `pid` in a test cluster.
    inner_pid: int
    name: str
    argv: tuple[str, ...]

    def kill(self, number: int = signal.SIGKILL) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


def is_stopped(pid: int) -> bool:
    """Whether a signal has stopped all the process's threads. One that has ended is not stopped."""
    with contextlib.suppress(OSError):
        threads = [(thread / "stat").read_text() for thread in Path(f"/proc/{pid}/task").iterdir()]
        return {stat.rpartition(") ")[2][0] for stat in threads} == {"T"}
    return False


def kill_together(procs: list[Proc]) -> None:
    """Pauses them first, so that none can act on another's death."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for proc in procs:
            proc.kill(number)


def _read(directory: Path) -> Proc | None:
    lines = (directory / "status").read_text(errors="replace").splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
    if status["State"][0] in "ZX":
        return None
    argv = os.fsdecode((directory / "cmdline").read_bytes()).rstrip("\0").split("\0")
    inner_pid = int(status["NSpid"].split()[-1])
    return Proc(int(directory.name), int(status["PPid"]), inner_pid, status["Name"], tuple(argv))


def find(wanted: Callable[[Path], bool]) -> list[Proc]:
    """The processes whose directory in /proc is `wanted`, without zombies."""
    found = []
    for directory in Path("/proc").iterdir():
        # It may have ended meanwhile, or be another user's.
        with contextlib.suppress(OSError):
            if directory.name.isdigit() and wanted(directory) and (proc := _read(directory)):
                found.append(proc)
    return found


def with_variable(name: str, value: str) -> list[Proc]:
    entry = f"{name}={value}".encode()
    return find(lambda directory: entry in (directory / "environ").read_bytes().split(b"\0"))


def in_namespace(kind: str, *members: int) -> list[Proc]:
    """The processes that share the "net" or "pid" namespace of one of the processes `members`."""
    namespaces = {os.readlink(f"/proc/{member}/ns/{kind}") for member in members}
    return find(lambda directory: os.readlink(directory / "ns" / kind) in namespaces)
