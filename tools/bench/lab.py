"""Where a row runs: a test cluster of its own, whose head also runs the rows of one host.

So no peer reaches a real network, and whatever one leaves behind ends with the row.
"""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from contest import Contest, Sample, TooSlowError, WrongResultError
from harness import REPOSITORY, Cluster, Muster, Proc, Process, Sandbox, Server, wait_until
from harness.sandbox import Changes

PROGRAMS = ("muster", "bench_stopwatch", "bench_load")
TIMEOUT = 30
# The name of a fleet's first job.
FLEET = "fleet0"

T = TypeVar("T")
Command = Sequence[object]


@dataclass(frozen=True)
class Tools:
    build: Path
    # The environment that has PyTorch and grpcio.
    torch: Path


@dataclass(frozen=True)
class Timing:
    """Times are as `date +%s.%N` gives them."""

    began_at: float
    seconds: float
    code: int
    timed_out: bool


class Lab:
    def __init__(self, cluster: Cluster, programs: Path, torch: Path, quick: bool) -> None:
        self.cluster = cluster
        self.sandbox = cluster.sandbox
        self.head = cluster.head
        self.hosts = [host.name for host in cluster]
        self.muster = Muster(programs / "muster", self.head)
        self.torch = torch
        self.quick = quick
        # The stdout of the last timed command.
        self.output = self.sandbox.root / "stdout"
        # Below those that the kernel hands out.
        self.ports = itertools.count(29400)

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def time(
        self,
        command: Command,
        *,
        env: Changes | None = None,
        timeout: int = TIMEOUT,
        copies: int = 1,
        codes: Sequence[int] = (0,),
    ) -> Timing:
        """Runs a command on the head, with its stdout in `output`, and checks its exit status."""
        report, errors = self.sandbox.root / "timing", self.sandbox.root / "stderr"
        self.output.unlink(missing_ok=True)
        with self.output.open("ab") as out, errors.open("wb") as err:
            stopwatch = ["bench_stopwatch", report, timeout, copies, *command]
            process = self.head.start(*stopwatch, env=env, stdout=out, stderr=err)
        # With a time-out, wait() would poll, and take a core from what is being timed.
        if process.popen.wait() == 0:
            timing = Timing(**json.loads(report.read_text()))
            if timing.timed_out:
                raise TooSlowError(timeout)
            if timing.code in codes:
                return timing
        words = shlex.join(map(str, command))
        tail = errors.read_text(errors="replace")[-1500:]
        raise WrongResultError(f"wrong exit status from {words:.500}\n{tail}")

    def figures(self, command: Command, env: Changes | None = None) -> Sample:
        """Runs a program that times itself, and prints its figures as one JSON object."""
        self.time(command, env=env, timeout=4 * TIMEOUT)
        return parse_figures(self.output.read_text())

    def worker(self, name: str, *args: object) -> Command:
        """A program in workers/, with PyTorch and Muster's Python client at hand."""
        path = f"PYTHONPATH={REPOSITORY}/client/python"
        script = REPOSITORY / "tools/bench/workers" / name
        return ["env", path, self.torch / "bin/python", script, *args]

    def fleet(
        self, server: Server, agents: int, slots: int = 8, **settings: int
    ) -> tuple[Process, Sample]:
        """Starts simulated agents, and returns when they have gathered. See load/modes.h."""
        settings = {"agents": agents, "slots": slots, "jobs": 1, "whole": 0, "hold": 1} | settings
        process = self.head.start(*load("fleet", **settings), env=server.env)
        return process, parse_figures(process.wait_for(r"^\{.*\}\n", timeout=6 * TIMEOUT)[0])

    def processes_since(self, before: Sequence[Proc]) -> list[Proc]:
        old = {proc.pid for proc in before}
        return [proc for proc in self.cluster.processes() if proc.pid not in old]

    @contextlib.contextmanager
    def leave_nothing(self) -> Iterator[None]:
        """Afterwards kills all that began meanwhile, so that no run disturbs the next."""
        before = self.cluster.processes()
        killed: set[int] = set()

        def kill_new() -> bool:
            new = self.processes_since(before)
            for proc in new:
                proc.kill()
                killed.add(proc.pid)
            # A process counts as gone while its other threads still free memory and sockets.
            return not new and not any(_has_other_threads(pid) for pid in killed)

        try:
            yield
        finally:
            wait_until(kill_new, "killed processes to end")
            self.output.unlink(missing_ok=True)

    def warm_memory(self, size: int) -> None:
        """Uses and frees so much page cache.

        A virtual machine may hand its free pages back to the host, and whoever needs them next
        then waits for the host, for as long as the last turn happens to have left them unused.
        """
        block = bytes(1 << 20)
        with tempfile.TemporaryFile(dir=self.sandbox.root) as file:
            for _ in range(size // len(block)):
                file.write(block)

    def forget_jobs(self) -> None:
        """Deletes the logs that `muster run` stored, before the kernel spends time on them."""
        shutil.rmtree(self.muster.state_dir, ignore_errors=True)


def _has_other_threads(pid: int) -> bool:
    try:
        return len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def load(mode: str, **settings: object) -> Command:
    return ["bench_load", mode, *(f"{name}={value}" for name, value in settings.items())]


def parse_figures(text: str) -> Sample:
    """The time comes first, since a report leads with a sample's first figure."""
    try:
        figures = json.loads(text)
        return {"time": figures["time"]} | figures
    except (ValueError, KeyError):
        raise WrongResultError(f"expected figures, and got {text!r:.200}") from None


@dataclass(frozen=True)
class Row:
    summary: str
    prepare: Callable[[Lab], Contest]
    hosts: int = 0
    # The hosts have their own /tmp, so Muster copies itself there and shares no page with the head.
    isolated: bool = False


@contextlib.contextmanager
def open_lab(row: Row, tools: Tools, quick: bool) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(prefix="muster-bench-", dir="/tmp") as name:
        # Private copies, so that a build during the run changes nothing.
        programs = Path(name, "bin")
        programs.mkdir()
        for program in PROGRAMS:
            shutil.copy(tools.build / program, programs)
        hosts = min(row.hosts, 2) if quick else row.hosts
        with Cluster(Sandbox(Path(name), [programs]), hosts, isolated=row.isolated) as cluster:
            yield Lab(cluster, programs, tools.torch, quick)
