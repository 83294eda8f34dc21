"""A child process whose output is collected while it runs, and ways to wait for events."""

import contextlib
import os
import re
import shlex
import subprocess
import termios
import threading
import time
from collections.abc import Callable
from typing import IO, Self, TypeVar

# Only a failing test waits this long, so it can be generous enough for a loaded machine.
TIMEOUT = 120.0
# As an expected exit status: whatever it is.
ANY = None

T = TypeVar("T")


def wait_until(probe: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Returns the first true value of `probe`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := probe()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s for {what or probe}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def _shorten(text: str) -> str:
    return text if len(text) <= 8000 else f"{text[:2000]}\n[...]\n{text[-6000:]}"


class Process:
    """`stdout` and `stderr` are the bytes so far; `out` and `err` are the same as text."""

    def __init__(self, argv: list[str], popen: subprocess.Popen[bytes]) -> None:
        self.argv = argv
        self.popen = popen
        self.pid = popen.pid
        self._data = {"out": bytearray(), "err": bytearray()}
        self._reading = 0
        self._changed = threading.Condition()

    def collect(self, name: str, stream: IO[bytes]) -> None:
        def read() -> None:
            # A terminal ends with EIO.
            with stream, contextlib.suppress(OSError):
                while chunk := os.read(stream.fileno(), 1 << 20):
                    with self._changed:
                        self._data[name] += chunk
                        self._changed.notify_all()
            with self._changed:
                self._reading -= 1
                self._changed.notify_all()

        with self._changed:
            self._reading += 1
        threading.Thread(target=read, daemon=True).start()

    @property
    def stdout(self) -> bytes:
        return bytes(self._data["out"])

    @property
    def stderr(self) -> bytes:
        return bytes(self._data["err"])

    @property
    def out(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def lines(self) -> list[str]:
        """The lines of stdout, sorted, since tasks print in any order."""
        return sorted(self.out.splitlines())

    @property
    def tasks(self) -> dict[str, list[str]]:
        """Each task's lines on stdout, in order and without prefix: {"worker:0": ["hi"]}."""
        result: dict[str, list[str]] = {}
        for task, line in re.findall(r"^\[([\w-]+:\d+)\] ?(.*)$", self.out, re.MULTILINE):
            result.setdefault(task, []).append(line)
        return result

    @property
    def code(self) -> int | None:
        """None while it runs, and -N after death by signal N."""
        return self.popen.poll()

    def wait_for(self, pattern: str, count: int = 1, timeout: float = TIMEOUT) -> re.Match[str]:
        """Returns the `count`th match in stdout and stderr. Fails at once if none can come."""

        def matches() -> list[re.Match[str]]:
            return [m for text in (self.out, self.err) for m in re.finditer(pattern, text, re.M)]

        with self._changed:
            self._changed.wait_for(lambda: len(matches()) >= count or not self._reading, timeout)
            found = matches()
        assert len(found) >= count, f"saw {pattern!r} {len(found)} of {count} times in {self}"
        return found[count - 1]

    def wait(self, code: int | None = 0, timeout: float = TIMEOUT) -> Self:
        """Waits for the exit and the end of the output, and checks the exit status."""
        try:
            self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"waited {timeout:g} s for the end of {self}") from None
        with self._changed:
            closed = self._changed.wait_for(lambda: not self._reading, timeout)
        assert closed, f"something still holds the output of {self}"
        assert code in (ANY, self.code), f"expected exit status {code} from {self}"
        return self

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def kill(self) -> None:
        """kill -9, of this process alone."""
        self.popen.kill()
        self.popen.wait()

    def __str__(self) -> str:
        state = "running" if self.code is None else f"exit status {self.code}"
        text = f"{_shorten(shlex.join(self.argv))}  ({state})\n"
        for name, output in (("stdout", self.out), ("stderr", self.err)):
            if output:
                text += f"--- {name}\n{_shorten(output)}\n"
        return text


class Terminal(Process):
    """A session leader on a pseudo-terminal. `out` holds all that the terminal received."""

    def __init__(self, argv: list[str], popen: subprocess.Popen[bytes], master: int) -> None:
        super().__init__(argv, popen)
        self._size = termios.tcgetwinsize(master)
        self._keyboard = os.fdopen(os.dup(master), "wb", buffering=0)
        self.collect("out", os.fdopen(master, "rb", buffering=0))

    def type(self, keys: str) -> None:
        """Ctrl-C is "\\x03", Ctrl-D "\\x04" and Ctrl-Z "\\x1a"."""
        self._keyboard.write(keys.encode())

    def screen(self) -> list[str]:
        """The rows that a user would see now, down to the last that is not blank."""
        import pyte

        screen = pyte.Screen(self._size[1], self._size[0])
        pyte.ByteStream(screen).feed(self.stdout)
        return "\n".join(row.rstrip() for row in screen.display).rstrip().splitlines()
