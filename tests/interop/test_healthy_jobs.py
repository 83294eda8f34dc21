"""Jobs that look hung in some way, but are not. None is killed, and only a long pause is noted.

MUSTER_ROUNDS=13 repeats each kind of job that often.
"""

import contextlib
import os
import random
import re

import pytest

from harness import ANY, hangs

pytestmark = pytest.mark.parametrize("turn", range(int(os.environ.get("MUSTER_ROUNDS", 1))))

HEALTHY = ("--", "python", "healthy.py")
SHORT_EPOCHS = ("--steps", 6, "--epochs")
WITH_IDLE_ROLES = """
    roles:
      worker: {count: 2, command: python healthy.py}
      ps: {count: 1, command: python idle_server.py}
      tensorboard: {command: python idle_server.py}
      listener: {kind: sidecar, command: muster wait a-key-that-nobody-sets}
    """
IDLE_SERVER = """
    import socket
    socket.create_server(("127.0.0.1", 0)).accept()
    """
# Two tasks agree and one differs, as in a hang. But none has anything to do with another.
SLEEPERS = """
    import os, time
    if os.environ["RANK"] == "1":
        time.sleep(12)
    else:
        time.sleep(12)
    print("finished")
    """
SLOW_MODULES = 24


@pytest.fixture
def expect_success(request, turn):
    """Waits for a job's end, records the outcome, and checks the job and its number of notices."""

    def expect(run, workers, notices):
        run.wait(ANY, timeout=300)
        found = len(re.findall(hangs.NOTICE, run.err, re.M))
        if run.code != 0:
            outcome = "failed"
        elif found != notices:
            outcome = "noisy" if found > notices else "silent"
        else:
            outcome = "right"
        kind = re.sub(rf"^test_|\b{turn}-|-{turn}\b|\[{turn}\]", "", request.node.name)
        hangs.record_outcome(suite="healthy", kind=kind, turn=turn, outcome=outcome)
        assert outcome == "right", f"{outcome}: {run}"
        assert run.lines == [f"[worker:{index}] finished" for index in range(workers)]
        assert len(re.findall(hangs.MOVES_AGAIN, run.err, re.M)) == notices

    return expect


def end_first_pause_on_notice(run, sandbox):
    """So the pause is long enough on the slowest machine. Without a notice, the run is `silent`."""
    with contextlib.suppress(AssertionError):
        run.wait_for(hangs.NOTICE)
    sandbox.write("noticed", "")


@pytest.mark.parametrize("habit", ["sleeping", "spinning"])
def test_a_steady_loop_gets_no_notice(make_anns_cluster, muster, expect_success, habit, turn):
    # A rank that spins takes a whole core.
    ranks = 2 if habit == "spinning" else random.Random(turn).choice((2, 3, 4))
    spin = ["--spin"] if habit == "spinning" else []
    run = muster.start("run", "-H", make_anns_cluster(ranks).names, *HEALTHY, *spin)
    expect_success(run, ranks, notices=0)


@pytest.mark.parametrize("pause", ["checkpoint", "evaluation"])
def test_a_repeated_pause_gets_one_notice(
    make_anns_cluster, muster, sandbox, expect_success, pause, turn
):
    ranks = random.Random(f"{turn}-{pause}").choice((2, 3))
    habits = (*SHORT_EPOCHS, 2, "--pause", pause, "--until", "noticed")
    run = muster.start("run", "-H", make_anns_cluster(ranks).names, *HEALTHY, *habits)
    end_first_pause_on_notice(run, sandbox)
    expect_success(run, ranks, notices=1)

    (accusation,) = hangs.accusations(run.wait_for(hangs.NOTICE)[1])
    assert accusation.tasks == "worker:0"
    assert accusation.lines[0] in hangs.marked_lines("healthy.py", pause)


def test_slow_imports_get_no_notice(make_anns_cluster, muster, sandbox, expect_success, turn):
    names = [f"part{number}" for number in range(SLOW_MODULES)]
    sandbox.write("heavy/__init__.py", "".join(f"from . import {name}\n" for name in names))
    for name in names:
        sandbox.write(f"heavy/{name}.py", "import time\ntime.sleep(0.5)\n")
    habits = (*SHORT_EPOCHS, 1, "--slow-import", turn % 2)
    run = muster.start("run", "-H", make_anns_cluster(2).names, *HEALTHY, *habits)
    expect_success(run, 2, notices=0)


def test_an_idle_ps_and_sidecars_get_no_notice(make_anns_cluster, muster, sandbox, expect_success):
    job = sandbox.write("job.yaml", WITH_IDLE_ROLES)
    sandbox.write("idle_server.py", IDLE_SERVER)
    run = muster.start("run", "-f", job, "-H", make_anns_cluster(2).names, "--per-host", 3)
    expect_success(run, 2, notices=0)


def test_independent_sleepers_get_no_notice(make_anns_cluster, muster, sandbox, expect_success):
    script = sandbox.write("sleepers.py", SLEEPERS)
    run = muster.start("run", "-H", make_anns_cluster(3).names, "--", "python", script)
    expect_success(run, 3, notices=0)


def test_pauses_do_not_add_up_to_a_hang_timeout(make_anns_cluster, muster, sandbox, expect_success):
    options = ("-H", make_anns_cluster(2).names, "--hang-timeout", "30s")
    habits = ("--steps", 4, "--epochs", 4, "--pause", "checkpoint", "--until", "noticed")
    run = muster.start("run", *options, *HEALTHY, *habits)
    end_first_pause_on_notice(run, sandbox)
    expect_success(run, 2, notices=1)
