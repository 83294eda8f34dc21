"""Runs the corpus of failures, and holds each verdict against the right answer.

By default the quick kinds run once. MUSTER_ROUNDS=N runs every kind N times, with the seeds from
MUSTER_SEED (0) on. Each run appends a line to the file MUSTER_OUTCOMES, which table.py sums up.
"""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import ANY, environment
from verdicts.kind import PROGRAMS, Naming, all_kinds

ROUNDS = int(os.environ.get("MUSTER_ROUNDS", 0))
FIRST_SEED = int(os.environ.get("MUSTER_SEED", 0))
# A job that has not ended after this many seconds has no verdict. It is well under the 300 s for
# which JAX waits, and the 600 s for which a program's stuck rank does.
TIME_LIMIT = 150

RUNS = [
    pytest.param(kind, seed, id=f"{kind.name}-{seed}")
    for seed in range(FIRST_SEED, FIRST_SEED + (ROUNDS or 1))
    for kind in all_kinds()
    if ROUNDS or kind.quick
]


def start(muster, sandbox, cluster, kind, trial):
    shutil.copytree(PROGRAMS, sandbox.cwd, dirs_exist_ok=True)
    variables = {
        "SEED": trial.seed,
        "CULPRIT": trial.culprit,
        "WORKERS": kind.workers,
        "OMP_NUM_THREADS": 1,
    }
    if not kind.environment:
        variables["PYTHONPATH"] = sandbox.cwd / "site-packages"
    options = ["-H", cluster.names] if cluster else ["-n", trial.size]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    return muster.start("run", *options, "--grace=3s", *kind.options, "--", *kind.command(trial))


def ends_by_itself(run):
    with contextlib.suppress(subprocess.TimeoutExpired):
        run.popen.wait(TIME_LIMIT)
    ended = run.code is not None
    run.signal(signal.SIGTERM)
    run.wait(ANY)
    return ended


def verdict_text(stderr):
    """Returns the last verdict, without the tasks' own output, which has a prefix."""
    starts = [match.start() for match in re.finditer(r"^muster: the job ", stderr, re.MULTILINE)]
    assert starts, "there is no verdict"
    return re.sub(r"(?m)^\[worker:\d+\].*\n", "", stderr[starts[-1] :])


def ranks(tasks):
    """Takes the TaskStatus of each task."""
    return {task["task"]["index"] for task in tasks}


def record(**fields):
    if path := os.environ.get("MUSTER_OUTCOMES"):
        with open(path, "a") as file:
            file.write(json.dumps(fields) + "\n")


@pytest.mark.parametrize(("kind", "seed"), RUNS)
def test_verdict(request, muster, sandbox, kind, seed):
    trial = kind.trial(seed)
    if kind.environment:
        sandbox.activate(environment(kind.environment))
    cluster = request.getfixturevalue("make_cluster")(trial.size) if kind.cluster else None

    run = start(muster, sandbox, cluster, kind, trial)
    if kind.interfere:
        run.wait_for(r"\] ready$", count=trial.size)
        kind.interfere(muster, cluster, trial)
    ended = ends_by_itself(run)

    verdict = muster.status()["verdict"]
    # A host that was cut off would keep its ssh session until TCP gives up.
    for host in cluster or ():
        host.crash()
    text = verdict_text(run.err) if ended else ""
    named = ranks(verdict["culprits"])
    named |= {int(rank) for rank in re.findall(r"(?m)^ *(?:also )?at fault: worker:(\d+)", text)}
    suspects = ranks(verdict.get("suspects", []))
    outcome = kind.outcome(trial, named) if ended else "undecided"
    flaws = kind.flaws(text) if ended else ["never came"]
    record(
        kind=kind.name,
        **dataclasses.asdict(trial),
        outcome=outcome,
        shown=not flaws,
        named=sorted(named),
        suspects=sorted(suspects),
        text=text,
    )

    story = f"{trial}: at fault {named or 'nobody'}, of {kind.guilty(trial) or 'nobody'}\n{text}"
    assert ended, f"the job did not end. {story}"
    assert verdict["result"] == "FAILED", story
    if outcome == "undecided" and kind.naming is Naming.HOPED:
        assert suspects & kind.guilty(trial), f"the culprit is not a suspect. {story}"
    else:
        assert outcome == "right", story
    assert not flaws, story
