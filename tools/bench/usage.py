"""What live processes use, from the kernel's own counts."""

import re
import time
from pathlib import Path


def cpu_seconds(*pids: int) -> float:
    # The id of a process's CPU clock, as clock_getcpuclockid() makes it. /proc counts only ticks.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def thread_cpu_seconds(pid: int, name: str) -> float:
    """Returns the CPU time of the process's thread of that name."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    # The first is the one that was named. Threads that it starts inherit its name.
    named = [thread for thread in threads if _thread_name(thread) == name]
    return int((named[0] / "schedstat").read_text().split()[0]) / 1e9


def _thread_name(thread: Path) -> str:
    try:
        return (thread / "comm").read_text().strip()
    except OSError:  # The thread has ended.
        return ""


def _bytes(pid: int, file: str, name: str) -> int:
    return 1024 * int(
        re.findall(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[0]
    )


def peak_memory(pid: int) -> int:
    return _bytes(pid, "status", "VmHWM")


def proportional_memory(*pids: int) -> int:
    """PSS: a page that N processes share counts as 1/N for each."""
    return sum(_bytes(pid, "smaps_rollup", "Pss") for pid in pids)


def idle_cpu(seconds: float, *pids: int) -> float:
    """The CPU time that they would use in a minute, from watching them for `seconds`."""
    before = cpu_seconds(*pids)
    time.sleep(seconds)
    return (cpu_seconds(*pids) - before) * 60 / seconds
