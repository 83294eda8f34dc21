"""Reading the output that a server has stored."""

import re
import tempfile
from functools import partial
from pathlib import Path

import log_size
from contest import Contest, Measure, Sample, WrongResultError, within
from lab import Lab, Row
from rows.calls import add_sizes, cli, libraries

TASKS = 8
# Matches one line in a thousand. The programs that call the libraries use it too.
PATTERN = "step [0-9]*000 "


def _lines(output: bytes) -> int:
    return output.count(b"\n")


def _unfolded_lines(output: bytes) -> int:
    """A line under [worker:0-3,7] stands for five."""
    labels = re.findall(rb"^\[worker:([\d,-]+)\] ", output, re.M)
    runs = (run.split(b"-") for label in labels for run in label.split(b","))
    return sum(int(run[-1]) - int(run[0]) + 1 for run in runs)


def _log_queries(lab: Lab) -> Contest:
    server = lab.muster.serve()
    usual = lab.size(20_000, 1_000)
    for lines in (usual, 10 * usual):
        task = ["seq", "-f", "step %.0f loss 0.693147 lr 0.000300 tokens/s 181234", lines]
        join = ["muster", "join", "--job", f"j{lines}", "-n", TASKS, "--per-host", TASKS]
        lab.time([*join, *task], env=server.env)

    def query(call: str, options: list[str], lines: int, wanted: int) -> dict[str, Measure]:
        ways = cli(lab, server, ["logs", f"j{lines}", *options], _lines, wanted)
        return ways | libraries(lab, server, f"j{lines}", call, wanted, 5)

    def tail(lines: int) -> dict[str, Measure]:
        return query("tail", ["--tail", "10"], lines, 10 * TASKS)

    def grep(lines: int) -> dict[str, Measure]:
        return query("grep", ["--grep", PATTERN], lines, lines // 1000 * TASKS)

    def fold(lines: int) -> dict[str, Measure]:
        return cli(lab, server, ["logs", f"j{lines}", "--fold"], _unfolded_lines, lines * TASKS)

    contest = Contest("querying the output of 8 tasks", runs=3)
    add_sizes(contest, "tail of {} lines each", usual, tail, growth=2)
    add_sizes(contest, "grep in {} lines each", usual, grep)
    add_sizes(contest, "fold {} lines each", usual, fold)
    return contest


def _log_size(lab: Lab) -> Contest:
    def measure(megabytes: int) -> Sample:
        with tempfile.TemporaryDirectory(dir=lab.sandbox.root) as directory:
            site = log_size.Site(lab.muster.binary, Path(directory))
            try:
                results = log_size.measure(site, megabytes * 10**6, lab.size(15, 1))
            except SystemExit as failure:
                raise WrongResultError(failure) from None
        sample: Sample = {}
        for label, value in results.items():
            name, _, unit = label.rpartition(" ")
            sample |= {name: value / 1000} if unit == "(ms)" else {f"{name}: memory": value * 2**20}
        return sample

    contestants = {f"{size:,} MB": partial(measure, size) for size in lab.size((50, 5000), (1, 5))}
    small, large = contestants
    targets = [
        within(large, 2, small, f"{query}, {when}")
        for query in log_size.QUERIES
        for when in ("live", "after kill -9 of the server", "after the end")
    ]
    return Contest("`logs --tail 10` of a running job, and more", {**contestants}, targets, runs=1)


ROWS = {
    "log-queries": Row("tail, grep and fold through the CLI, C++ and Python", _log_queries),
    "log-size": Row("tail and one task's output in a log of 5 GB", _log_size),
}
