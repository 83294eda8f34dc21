"""Carrying the tasks' output to a file, with a prefix on each line."""

import os
import random
import re
import time
from collections import Counter
from functools import partial
from pathlib import Path

from contest import Contest, Sample, WrongResultError, at_most, expect, faster, linear, within
from harness import wait_until
from lab import TIMEOUT, Lab, Row
from launchers import LAUNCHERS, Job, where
from training_log import training_log

# 83 bytes with its newline.
LINE = "x" * 82
# Until each task's CPU and memory have been measured for the first time, which ends its start.
SETTLING = 2.0
PREFIXES = {
    "Muster": rb"\[worker:\d+\] ",
    "Hydra": rb"\[\d+\] ",
    "Open MPI": rb"\[\d+,\d+\]<stdout>:",
    "pdsh": rb"\w+: ",
    "clush": rb"\w+: ",
    "torchrun": rb"\[default\d+\]:",
}


def _mixed_lines() -> str:
    """125 lines of 21 to 145 bytes, 83 on average. No part of one is another whole line."""
    lengths = list(range(20, 145))
    random.Random(0).shuffle(lengths)
    return "\n".join(f"line-{length}:".ljust(length, "x") for length in lengths)


def _whole_lines(file: Path, launcher: str, text: str) -> list[int]:
    """For each prefix, how many lines hold it and one of the lines of `text` and nothing else."""
    pattern, printed = re.compile(PREFIXES[launcher]), set(f"{text}\n".encode().splitlines(True))
    with file.open("rb", buffering=1 << 22) as lines:
        counts = Counter(lines)
    whole: Counter[bytes] = Counter()
    for line, count in counts.items():
        if (prefix := pattern.match(line)) and line[prefix.end() :] in printed:
            whole[prefix[0]] += count
    return list(whole.values())


def _bytes_printed(job: Job, text: str, lines: int) -> int:
    return job.tasks * lines * (len(text) + 1) // (text.count("\n") + 1)


def _carry(lab: Lab, launcher: str, job: Job, text: str, lines: int) -> Sample:
    """Each task repeats the whole of `text` until it has printed so many lines."""
    printed = _bytes_printed(job, text, lines)
    lab.warm_memory(3 * printed)
    seconds = lab.time(LAUNCHERS[launcher](lab, job), timeout=20).seconds
    lab.forget_jobs()
    whole = _whole_lines(lab.output, launcher, text)
    size = lab.output.stat().st_size
    if launcher == "Muster":
        expect("whole lines of each task", whole, [lines] * job.tasks)
        expect("bytes", size, printed + job.tasks * lines * len("[worker:0] "))
    elif size < printed or len(whole) != job.tasks:
        raise WrongResultError(f"{size} bytes under {len(whole)} prefixes, for {printed} printed")
    return {"time": seconds, "broken lines": job.tasks * lines - sum(whole)}


def _floor(lab: Lab, job: Job, text: str, lines: int) -> Sample:
    lab.warm_memory(3 * _bytes_printed(job, text, lines))
    return {"time": lab.time(job.command, copies=job.tasks).seconds}


def _repeat(lab: Lab, text: str, lines: int) -> Job:
    script = lab.sandbox.write(
        f"print-{len(text)}-{lines}", f"#!/bin/sh\nyes '{text}' | head -n {lines}"
    )
    return Job([script], len(lab.hosts) or 8, prefixed=True)


def _flood(peers: list[str], lab: Lab) -> Contest:
    text, lines = _mixed_lines(), lab.size(500_000, 2_000)
    job = _repeat(lab, text, lines)
    carriers = {name: partial(_carry, lab, name, job, text, lines) for name in ["Muster", *peers]}
    return Contest(
        f"{job.tasks} tasks {where(lab)} print {lines:,} lines each, of 21 to 145 bytes",
        {"floor: no launcher": partial(_floor, lab, job, text, lines), **carriers},
        [faster("Muster", 6, *peers), at_most("Muster", "broken lines", 0)],
        budget=9,
    )


def _line_lengths(lab: Lab) -> Contest:
    contest = Contest("8 tasks print very short or very long lines", runs=3)
    long = "x" * 999_999
    for line, usual in (("x", lab.size(200_000, 1_000)), (long, lab.size(4, 1))):
        names = []
        for lines in (usual, 10 * usual):
            if line is long:  # Too long for an argument.
                file = lab.sandbox.write("long", f"{long}\n")
                job = Job(["/bin/cat", *[file] * lines], 8)
            else:
                job = _repeat(lab, line, lines)
            names.append(f"{lines:,} lines of {len(line) + 1:,} bytes each")
            contest.contestants[names[-1]] = partial(_carry, lab, "Muster", job, line, lines)
        contest.contestants[f"floor: {names[-1]}"] = partial(_floor, lab, job, line, lines)
        contest.targets.append(linear(*names))
    return contest


def _one_loud(lab: Lab, quiet: int, lines: int) -> Sample:
    """From a word to the loud task, when all have started, until its last line is in the file."""
    gate = lab.sandbox.cwd / f"gate-{next(lab.ports)}"
    os.mkfifo(gate)
    loud = f"read go <{gate}; yes {LINE} | head -n {lines}"
    task = f'echo up; if [ "$RANK" = 0 ]; then {loud}; fi; exec sleep 600'
    with lab.output.open("wb") as out:
        launcher = lab.muster.start("run", "-n", quiet + 1, "sh", "-c", task, stdout=out)

    def all_up() -> bool:
        assert launcher.code is None, launcher
        return lab.output.read_bytes().count(b" up\n") == quiet + 1

    wait_until(all_up, "the tasks to start")
    time.sleep(lab.size(SETTLING, 0.0))
    size = lab.output.stat().st_size + lines * len(f"[worker:0] {LINE}\n")
    with gate.open("w") as word:
        start = time.monotonic()
        word.write("go\n")
    while lab.output.stat().st_size < size:
        if time.monotonic() > start + TIMEOUT:
            raise WrongResultError(f"not all the output came from {launcher}")
        time.sleep(0.002)
    seconds = time.monotonic() - start
    expect("whole lines", _whole_lines(lab.output, "Muster", LINE), [lines])
    lab.muster("stop", "--force")
    lab.forget_jobs()
    return {"time": seconds}


def _loud(lab: Lab) -> Contest:
    lines, crowds = lab.size((1_000_000, (7, 200, 2_000)), (2_000, (1, 20)))
    contestants = {f"among {quiet:,}": partial(_one_loud, lab, quiet, lines) for quiet in crowds}
    fewest, *_, most = contestants
    title = f"one task prints {lines:,} lines among quiet ones"
    return Contest(title, {**contestants}, [within(most, 1.3, fewest)], runs=3)


def _thin_link(lab: Lab) -> Contest:
    logs = [training_log(rank, lab.size(1 << 20, 1 << 14)) for rank in range(8)]
    for rank, log in enumerate(logs):
        (lab.sandbox.cwd / f"log-{rank}").write_bytes(log)
    printed = sum(map(len, logs))
    # grep writes each line by itself, as a logger does.
    command = f"exec grep --line-buffered '' {lab.sandbox.cwd}/log-${{PMI_RANK:-$RANK}}"
    job = Job([lab.sandbox.write("replay", f"#!/bin/sh\n{command}\n")], len(logs), prefixed=True)
    lab.cluster[lab.hosts[0]].limit_rate("20mbit")

    def measure(launcher: str) -> Sample:
        sample = {"time": lab.time(LAUNCHERS[launcher](lab, job)).seconds}
        shown = re.sub(PREFIXES[launcher], b"", lab.output.read_bytes())
        expect("bytes", len(shown), printed)
        if launcher == "Muster":
            stored = sum(file.stat().st_size for file in lab.muster.state_dir.glob("jobs/*/log*"))
            sample["percent of the bytes on disk"] = 100 * stored / printed
            lab.forget_jobs()
        return sample

    return Contest(
        f"8 tasks print {printed / 2**20:.1f} MiB of training logs over a 20 Mbit/s link",
        {name: partial(measure, name) for name in ("Muster", "Hydra")},
        [faster("Muster", 3, "Hydra"), at_most("Muster", "percent of the bytes on disk", 25)],
        budget=9,
    )


ROWS = {
    "flood": Row(
        "8 local tasks print 500,000 lines each",
        partial(_flood, ["Open MPI", "Hydra", "pdsh", "torchrun"]),
    ),
    "flood-ssh": Row(
        "the same on 8 ssh hosts", partial(_flood, ["Hydra", "pdsh", "clush"]), hosts=8
    ),
    "thin-link": Row("training logs over a 20 Mbit/s link, and on disk", _thin_link, hosts=1),
    "line-lengths": Row("very short and very long lines", _line_lengths),
    "loud": Row("one loud task among thousands of quiet ones", _loud),
}
