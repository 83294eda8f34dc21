"""Real jobs that hang, run across hosts by an ordinary user. Muster must name the rank and line.

MUSTER_ROUNDS=7 repeats each kind of hang that often, with other ranks. A run's name is its seed.
"""

import os
import random
import re
import signal
import time
from dataclasses import dataclass

import pytest

from harness import ANY, hangs, need, wait_until

ROUNDS = int(os.environ.get("MUSTER_ROUNDS", 1))
# Seconds from the hang until a run counts as missed.
NOTICE_TIMEOUT = 60


@dataclass(frozen=True)
class Hang:
    # The program's first argument.
    fault: str
    # What the notice says of the task at fault, and the marker of that line.
    verb: str = "is stuck at"
    marker: str = "sleep"
    program: str = "train.py"
    environment: str = "torch"
    options: tuple[str, ...] = ()
    # The program and its arguments follow these words.
    launcher: tuple[object, ...] = ("python",)
    task_counts: tuple[int, ...] = (2, 3, 4)
    ranks_per_task: int = 1


HANGS = {
    "sleep": Hang("sleep"),
    "loader": Hang("loader", marker="loader"),
    "deadlock": Hang("deadlock", marker="deadlock"),
    "loop": Hang("loop", "keeps running at", "loop"),
    "skipped": Hang("skipped", "waits elsewhere, at", "skipped", task_counts=(3, 4)),
    "different": Hang("different", "waits elsewhere, at", "different", task_counts=(3, 4)),
    "sigstop": Hang("sigstop", "is stopped at", "sigstop"),
    "mount": Hang("mount", marker="mount"),
    "init": Hang("init", marker="init"),
    "fsdp": Hang("fsdp"),
    "spin-in-collective": Hang("spin-in-collective"),
    # Only their majority shows that the others wait.
    "spin-anywhere": Hang("spin-anywhere", task_counts=(3, 4)),
    "torchrun": Hang(
        "sleep", launcher=("torchrun", "--nproc-per-node", 2), task_counts=(2,), ranks_per_task=2
    ),
    "pipeline": Hang("sleep", launcher=("bash", "-c", 'python "$@" 2>&1 | tee "log.$RANK"', "-")),
    "jax": Hang(
        "sleep",
        program="train_in_jax.py",
        environment="tensorflow",
        options=("--framework", "jax"),
        task_counts=(2, 3),
    ),
    "tensorflow": Hang(
        "sleep", program="train_in_tensorflow.py", environment="tensorflow", task_counts=(2, 3)
    ),
}


def hang_dataset(cluster, host):
    """Gives all hosts the file that train.py reads, but for one whose mount hangs."""
    need(os.path.exists("/dev/fuse"), "needs FUSE")
    cluster.head.configure("sh", "-ec", "mkdir /run/dataset; echo 1 >/run/dataset/shard")
    cluster[host].hang_mount("/run/dataset")


def await_notice(run, sandbox, ranks):
    """Returns the first notice's summary and its delay in seconds, or two Nones if none comes."""

    def all_ranks_are_there():
        assert run.code is None, f"the job ended before it hung: {run}"
        times = hangs.noted_times(sandbox.cwd / "hang_began")
        return max(times) if len(times) >= ranks else None

    began = wait_until(all_ranks_are_there, "the job to hang")
    try:
        return run.wait_for(hangs.NOTICE, timeout=NOTICE_TIMEOUT)[1], time.time() - began
    except AssertionError:
        return None, None


def judge(summary, task, host, lines):
    """Says whether a notice is `right`, `vague` or `wrong`, or was `missed`."""
    if summary is None:
        return "missed"
    accused = hangs.accusations(summary)
    if any((one.tasks, one.host) != (task, host) for one in accused):
        return "wrong"
    return "right" if len(accused) == 1 and lines & set(accused[0].lines) else "vague"


@pytest.mark.parametrize("kind", HANGS)
@pytest.mark.parametrize("turn", range(ROUNDS))
def test_the_first_notice_names_the_rank_and_its_line(
    make_anns_cluster, muster, sandbox, kind, turn
):
    hang = HANGS[kind]
    dice = random.Random(f"{turn}-{kind}")
    tasks = dice.choice(hang.task_counts)
    ranks = tasks * hang.ranks_per_task
    rank = dice.choice([0, dice.randrange(1, ranks)])
    index = rank // hang.ranks_per_task
    # Four tasks share two hosts, unless the fault is the host's.
    per_host = 2 if tasks == 4 and kind != "mount" else 1
    task, host = f"worker:{index}", f"n{index // per_host + 1}"

    cluster = make_anns_cluster(tasks // per_host, hang.environment)
    if kind == "mount":
        hang_dataset(cluster, host)
    options = ("-H", cluster.names, "--per-host", per_host, "--grace", "1s", *hang.options)
    run = muster.start("run", *options, "--", *hang.launcher, hang.program, hang.fault, rank)
    summary, delay = await_notice(run, sandbox, ranks)
    lines = hangs.marked_lines(hang.program, hang.marker)
    outcome = judge(summary, task, host, lines)
    hangs.record_outcome(suite="hangs", kind=kind, turn=turn, outcome=outcome, delay=delay)

    assert outcome == "right", f"expected {task} on {host} at {lines}, and got: {summary}"
    (accusation,) = hangs.accusations(summary)
    assert accusation.verb == hang.verb
    if kind == "loader":
        assert set(accusation.lines[1:]) == hangs.marked_lines("data.py", "sample")
    assert muster.status()["hang"]["suspects"] == task


@pytest.mark.parametrize("fault", ["skipped", "different"])
@pytest.mark.parametrize("turn", range(ROUNDS))
def test_of_two_ranks_in_different_collectives_neither_is_accused(
    make_anns_cluster, muster, sandbox, fault, turn
):
    rank = random.Random(f"{turn}-{fault}").randrange(2)
    hosts = make_anns_cluster(2).names
    run = muster.start("run", "-H", hosts, "--", "python", "train.py", fault, rank)
    summary, delay = await_notice(run, sandbox, 2)
    expected = {
        f"worker:{rank}": hangs.marked_lines("train.py", fault),
        f"worker:{1 - rank}": hangs.marked_lines("train.py", "all_reduce"),
    }
    waits = re.findall(r"(\S+) waits at ([^;]*)", summary or "")
    if summary is None:
        outcome = "missed"
    elif hangs.accusations(summary):
        outcome = "wrong"
    else:
        listed = {task: set(hangs.named_lines(place)) for task, place in waits}
        outcome = "right" if listed == expected else "vague"
    kind = f"{fault}-of-two"
    hangs.record_outcome(suite="hangs", kind=kind, turn=turn, outcome=outcome, delay=delay)

    assert outcome == "right", f"expected {expected}, and got: {summary}"
    assert muster.status()["hang"]["suspects"] == ""


def test_every_view_shows_the_hang_while_it_lasts(make_anns_cluster, muster):
    cluster = make_anns_cluster(2)
    run = muster.start("run", "-H", cluster.names, "--", "python", "train.py", "sigstop", 1)
    muster.wait_status(bool)
    logs = muster.start("logs", "-f")
    summary = run.wait_for(hangs.NOTICE)[1]
    (line,) = hangs.marked_lines("train.py", "sigstop")
    assert line in hangs.named_lines(summary)

    assert logs.wait_for(hangs.NOTICE)[1] == summary
    assert summary in muster.status()["hang"]["summary"]
    assert line in hangs.named_lines(muster("status", code=ANY).out)
    assert line in hangs.named_lines(muster("stacks").out)
    assert line not in hangs.named_lines(muster("stacks", "--task", "worker:0").out)

    for proc in cluster["n2"].processes():
        if "train.py" in proc.argv:
            proc.kill(signal.SIGCONT)
    assert run.wait().lines == ["[worker:0] finished", "[worker:1] finished"]
    logs.wait()
    assert not muster.status().get("hang")


def test_a_hang_timeout_fails_the_job_with_the_stack_as_evidence(make_anns_cluster, muster):
    options = ("-H", make_anns_cluster(3).names, "--hang-timeout", "8s")
    run = muster("run", *options, "--", "python", "train.py", "deadlock", 2, code=125)
    verdict = muster.status()["verdict"]
    assert verdict["cause"] == "HUNG"
    assert [task["rank"] for task in verdict["culprits"]] == [2]
    last_words = run.err[run.err.rindex("muster: the job failed") :]
    assert "at fault: worker:2" in last_words
    assert hangs.marked_lines("train.py", "deadlock") <= set(hangs.named_lines(last_words))


def test_a_hung_attempt_is_restarted(make_anns_cluster, muster):
    options = ("-H", make_anns_cluster(2).names, "--hang-timeout", "8s", "--max-restarts", 1)
    run = muster("run", *options, "--", "python", "train.py", "sleep", 0)
    assert run.lines == ["[worker:0] finished", "[worker:1] finished"]
    assert [attempt["cause"] for attempt in muster.status()["earlier_attempts"]] == ["HUNG"]


def test_a_spare_replaces_the_host_whose_mount_hangs(make_anns_cluster, muster):
    cluster = make_anns_cluster(3)
    hang_dataset(cluster, "n2")
    # A host gives way once its tasks have failed two attempts.
    options = ("-H", cluster.names, "--spares", 1, "--hang-timeout", "8s", "--max-restarts", 2)
    run = muster("run", *options, "--", "python", "train.py", "mount", 1, timeout=300)
    assert run.lines == ["[worker:0] finished", "[worker:1] finished"]
    status = muster.status()
    assert [task["host"] for task in status["tasks"]] == ["n1", "n3"]
    assert {attempt["cause"] for attempt in status["earlier_attempts"]} == {"HUNG"}
