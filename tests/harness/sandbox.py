"""Runs programs with private directories and a clean environment, and accounts for all of them."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import termios
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import procfs
from harness.process import TIMEOUT, Process, Terminal, wait_until

REPOSITORY = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Every descendant inherits this variable, however it detaches itself.
_MARK = "HARNESS_SANDBOX"

# Variables to add. None removes one.
Changes = Mapping[str, object]


def _word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


class Shell:
    """A place to run programs. Arguments may be numbers, paths or bytes as well as strings."""

    def __init__(self, cwd: Path, env: dict[str, str], started: list[Process]) -> None:
        self.cwd = cwd
        self.env = env
        self.started = started

    def start(self, *args: object, input: str | bytes | None = None, **options: Any) -> Process:
        """Starts a program in a session of its own.

        Takes `env` (see Changes) and Popen's options. A stream that the caller names is not
        collected: with stdout=PIPE, `popen.stdout` is a reader that has paused.
        """
        argv = [_word(arg) for arg in args]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with tempfile.TemporaryFile() if input is not None else open(os.devnull, "rb") as stdin:
            if input:
                stdin.write(input.encode() if isinstance(input, str) else input)
                stdin.seek(0)
            defaults = {"stdin": stdin, "start_new_session": True, **streams}
            process = Process(argv, self._popen(argv, **defaults | options))
        for stream in streams.keys() - options.keys():
            process.collect(stream.removeprefix("std"), getattr(process.popen, stream))
        self.started.append(process)
        return process

    def run(
        self, *args: object, code: int | None = 0, timeout: float = TIMEOUT, **options: Any
    ) -> Process:
        """Runs a program to its end, and checks its exit status."""
        return self.start(*args, **options).wait(code, timeout)

    def terminal(
        self, *args: object, rows: int = 40, columns: int = 120, env: Changes | None = None
    ) -> Terminal:
        """Starts a program in the foreground of a new pseudo-terminal."""
        argv = [_word(arg) for arg in args]
        master, slave = os.openpty()
        termios.tcsetwinsize(master, (rows, columns))
        env = {"TERM": "xterm-256color", **(env or {})}
        popen = self._popen(["setsid", "-c", *argv], env, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        terminal = Terminal(argv, popen, master)
        self.started.append(terminal)
        return terminal

    def _popen(
        self, argv: list[str], env: Changes | None = None, cwd: Path | None = None, **options: Any
    ) -> subprocess.Popen[bytes]:
        merged = {**self.env, **(env or {})}
        variables = {name: _word(value) for name, value in merged.items() if value is not None}
        return self._spawn(argv, cwd or self.cwd, env=variables, **options)

    def _spawn(self, argv: list[str], cwd: Path, **options: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen(argv, cwd=cwd, **options)


class Sandbox(Shell):
    """This machine, as one test sees it. Programs run in `cwd`, with `programs` first on PATH."""

    def __init__(self, root: Path, programs: Sequence[Path] = ()) -> None:
        self.root = root
        for name in ("work", "home", "tmp"):
            (root / name).mkdir(parents=True)
        env = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        env |= {
            "PATH": ":".join([*map(str, programs), SYSTEM_PATH]),
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            "MUSTER_STATE_DIR": str(root / "state"),
            _MARK: str(root),
        }
        super().__init__(root / "work", env, [])

    def write(self, name: str, text: str) -> Path:
        """Writes dedented text in the working directory. With "#!" it is executable."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(text).lstrip("\n")
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
        return path

    def copy_examples(self) -> None:
        """Fills the working directory with docs/examples."""
        shutil.copytree(REPOSITORY / "docs/examples", self.cwd, dirs_exist_ok=True)

    def activate(self, prefix: Path) -> None:
        """Puts an environment's programs first on PATH."""
        self.env["PATH"] = f"{prefix}/bin:{self.env['PATH']}"

    def processes(self) -> list[procfs.Proc]:
        """Every live process that was started here, and all their descendants."""
        return procfs.with_variable(_MARK, str(self.root))

    def stop_started(self) -> None:
        """Ends what was started here and still runs, the latest first."""
        for process in reversed(self.started):
            process.signal(signal.SIGTERM)
            process.signal(signal.SIGCONT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.popen.wait(10)
            process.kill()

    def close(self) -> None:
        """Kills all that is left."""

        def kill_remaining() -> bool:
            remaining = self.processes()
            for proc in remaining:
                proc.kill()
            return not remaining

        for process in self.started:
            process.kill()
        wait_until(kill_remaining, "killed processes to end")
