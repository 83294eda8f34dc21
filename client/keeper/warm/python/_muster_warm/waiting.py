"""How a standby keeps out of the running attempt's way, and how it is handed the task."""

from __future__ import annotations

import _signal
import os
import time

from . import process

# A standby looks whether others want its CPU each time that it has used this many seconds of it.
# If they do, it keeps off the CPU for so many times as long.
_WORK_SECONDS = 0.02
_REST_FACTOR = 9
# It must have waited for a CPU for this share of the time that it ran.
_CONTENDED_SHARE = 0.25
# The keeper's message holds a few variables.
_MOST_MESSAGE_BYTES = 1 << 16
_FD_BYTES = 4


def _write_proc(name: str, content: bytes) -> None:
    with open(f"/proc/self/{name}", "wb", buffering=0) as file:
        file.write(content)


def _seconds_awaiting_cpu() -> float:
    fields = process.read_proc("schedstat").split()
    return int(fields[1]) / 1e9 if fields else 0


class Waiting:
    """Begins to wait. The keeper has given a socket to itself as stdin, stdout and stderr.
    The last two go to `output_files` from now on.

    An ordinary user cannot undo a nice value or SCHED_IDLE. SCHED_BATCH can be undone, but only
    keeps a process from preempting others, so a standby also rests when it has rivals for its CPU.
    """

    def __init__(self, output_files: list[str]) -> None:
        # These are set once the task has been handed over: its stdin, stdout and stderr, and the
        # variables that could not be known before.
        self.streams: list[int] = []
        self.late_variables: dict[bytes, bytes] = {}
        self._sockets = process.borrow_module("_socket")
        self._keeper = self._sockets.socket(fileno=os.dup(0))
        self._name = process.read_proc("comm").rstrip(b"\n")
        self._oom_score = process.read_proc("oom_score_adj")
        self._changes_policy = os.sched_getscheduler(0) == os.SCHED_OTHER
        self._ran, self._waited = time.thread_time(), _seconds_awaiting_cpu()

        self._replace(0, os.open(os.devnull, os.O_RDONLY))
        for fd, path in enumerate(output_files, 1):
            self._replace(fd, os.open(path, os.O_RDWR | os.O_TRUNC))
        # If memory runs out, the kernel is to kill this process and not the task.
        _write_proc("oom_score_adj", b"1000")
        if self._changes_policy:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    @staticmethod
    def _replace(fd: int, by: int) -> None:
        os.dup2(by, fd)
        os.close(by)

    def show_as(self, name: bytes) -> None:
        """Sets the name that ps and top show. It must begin with "warm-"."""
        if not self.streams:
            _write_proc("comm", name)

    def take_output(self) -> dict[int, bytes]:
        """Returns what has been written to stdout and stderr since the last call."""
        process.flush_output()
        output = {}
        for fd in (1, 2):
            output[fd] = os.pread(fd, os.fstat(fd).st_size, 0)
            os.ftruncate(fd, 0)
            os.lseek(fd, 0, os.SEEK_SET)
        return output

    def pace(self) -> None:
        """Call it often while working."""
        if self.streams or (ran := time.thread_time() - self._ran) < _WORK_SECONDS:
            return
        waited = _seconds_awaiting_cpu() - self._waited
        self.rest(max(_REST_FACTOR * ran - waited, 0) if waited > _CONTENDED_SHARE * ran else 0)

    def rest(self, seconds: float) -> None:
        """Returns early if the task is handed over."""
        self._keeper.settimeout(seconds)
        try:
            message, rights, _, _ = self._keeper.recvmsg(
                _MOST_MESSAGE_BYTES, self._sockets.CMSG_SPACE(3 * _FD_BYTES)
            )
        except (BlockingIOError, self._sockets.timeout):
            self._ran, self._waited = time.thread_time(), _seconds_awaiting_cpu()
            return
        if not rights:
            os._exit(0)  # The keeper is gone.
        self.streams = list(memoryview(rights[0][2]).cast("i"))
        for variable in message.split(b"\0")[1:-1]:
            name, _, value = variable.partition(b"=")
            self.late_variables[name] = value
        self._stop_yielding()
        # A process group of its own makes this process the task. The signal has the keeper look.
        os.setpgid(0, 0)
        os.kill(os.getppid(), _signal.SIGCHLD)

    def _stop_yielding(self) -> None:
        _write_proc("oom_score_adj", self._oom_score)
        # The threads that imports have started have inherited the policy and the name.
        for thread in os.listdir("/proc/self/task"):
            try:
                if self._changes_policy:
                    os.sched_setscheduler(int(thread), os.SCHED_OTHER, os.sched_param(0))
                if process.read_proc(f"task/{thread}/comm").startswith(b"warm-"):
                    _write_proc(f"task/{thread}/comm", self._name)
            except (ProcessLookupError, FileNotFoundError):
                continue  # The thread has ended.

    def end(self) -> None:
        """Takes the task's streams. Before the handover, it returns to the start instead."""
        process.flush_output()
        if self.streams:
            for fd, stream in enumerate(self.streams):
                self._replace(fd, stream)
        else:
            self._stop_yielding()
            self._keeper.setblocking(True)
            for fd in (0, 1, 2):
                os.dup2(self._keeper.fileno(), fd)
        self._keeper.close()
