#!/usr/bin/env python3
"""Times `muster logs` on a small and a large log, and takes the peak memory on both sides.

Each log is read while its job runs, after kill -9 of the server, and after the job's end. The
large one needs its size in free space under $TMPDIR, and is deleted afterwards.
"""

import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

LOUD_TASKS = 7
LINE = "x" * 82
TIMEOUT = 600
# The options of each query, and the number of lines that it must print.
QUERIES = {
    "--tail 10": (["--tail", "10"], 10 * LOUD_TASKS + 2),
    "quiet task": (["--task", f"worker:{LOUD_TASKS}"], 2),
}


class Site:
    """A state directory, and the binary that works on it."""

    def __init__(self, binary: Path, directory: Path) -> None:
        self.binary = binary
        self.directory = directory
        self.ticket = directory / "state/ticket"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("MUSTER_")}
        self.env["MUSTER_STATE_DIR"] = str(directory / "state")

    @contextlib.contextmanager
    def running(self, *args: str) -> Iterator[subprocess.Popen[bytes]]:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            [self.binary, *args], env=self.env, cwd=self.directory, stdout=quiet, stderr=quiet
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def output(self, *args: str) -> bytes:
        command = [str(self.binary), *args]
        done = subprocess.run(
            command, env=self.env, capture_output=True, timeout=TIMEOUT, check=False
        )
        return done.stdout

    def await_output(self, text: bytes, count: int, *args: str) -> None:
        deadline = time.monotonic() + TIMEOUT
        while self.output(*args).count(text) < count:
            if time.monotonic() > deadline:
                raise SystemExit(f"muster {' '.join(args)} never printed {text!r}")
            time.sleep(0.2)

    def viewer_memory(self, *options: str) -> float:
        """In MiB. GNU time is a small parent; a child of Python would count Python's pages."""
        command = ["time", "-f", "%M", str(self.binary), "logs", *options]
        done = subprocess.run(
            command, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
        )
        return int(done.stderr.split()[-1]) / 1024

    def time_queries(self, when: str, repeats: int) -> dict[str, float]:
        results = {}
        for name, (options, lines) in QUERIES.items():
            times = []
            for _ in range(repeats):
                start = time.perf_counter()
                printed = self.output("logs", *options).count(b"\n")
                times.append(time.perf_counter() - start)
                if printed != lines:
                    raise SystemExit(f"{name}, {when}: {printed} lines instead of {lines}")
            results[f"{name}, {when} (ms)"] = 1000 * statistics.median(times)
        return results


def peak_memory(pid: int) -> float:
    """In MiB."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def measure(site: Site, size: int, repeats: int) -> dict[str, float]:
    lines = size // LOUD_TASKS // (len(LINE) + 1)
    # The quiet task prints first, so that all of the flood lies after its output.
    task = f"""[ $RANK = {LOUD_TASKS} ] && echo quiet && echo done
        "$MUSTER_BIN" barrier start
        [ $RANK = {LOUD_TASKS} ] || {{ yes {LINE} | head -n {lines}; echo done; }}
        until [ -e go ]; do sleep 0.5; done"""
    serve = ("serve", "--listen", "127.0.0.1:0")
    tasks = ("-n", str(LOUD_TASKS + 1), "--per-host", str(LOUD_TASKS + 1))
    join = ("join", "--ticket", str(site.ticket), "--job", "flood", *tasks)
    with site.running(*serve) as server, site.running(*join, "sh", "-c", task) as agent:
        site.await_output(b"done", LOUD_TASKS + 1, "logs", "--tail", "1")
        results = site.time_queries("live", repeats)
        results["viewer's peak, reading it all (MiB)"] = site.viewer_memory()
        results["server's peak, storing and serving it all (MiB)"] = peak_memory(server.pid)
        server.kill()
        server.wait()
        results |= site.time_queries("after kill -9 of the server", repeats)
        with site.running(*serve):
            (site.directory / "go").touch()
            agent.wait(TIMEOUT)
    return results | site.time_queries("after the end", repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[2] / "build/muster"
    parser.add_argument("--binary", type=Path, default=built)
    parser.add_argument("--megabytes", type=int, nargs=2, default=[50, 5000])
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the data is deleted.
    columns = []
    for megabytes in args.megabytes:
        with tempfile.TemporaryDirectory(prefix="muster-bench-") as directory:
            site = Site(args.binary.resolve(), Path(directory))
            columns.append(measure(site, megabytes * 10**6, args.repeats))
    print("| | {} MB | {} MB |\n| --- | --- | --- |".format(*args.megabytes))
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:.1f} | {columns[1][name]:.1f} |")


if __name__ == "__main__":
    main()
