"""Real PyTorch jobs that fail. MUSTER_ROUNDS=20 repeats each kind of failure that often."""

import os
import re

import pytest

from harness import ANY
from harness.training import assert_one_world

RANKS = 4
FAULTY = """
    import os, signal, sys
    import torch
    import torch.distributed as dist

    kind, culprit = sys.argv[1], int(sys.argv[2])

    def train():
        for step in range(10**6):
            if step == 20 and dist.get_rank() == culprit:
                if kind == "sigkill":
                    os.kill(os.getpid(), signal.SIGKILL)
                if kind == "early":
                    return
                raise ValueError("bad batch")
            dist.all_reduce(torch.ones(1000))

    dist.init_process_group("gloo")
    try:
        train()
    finally:
        if kind in ("finally", "early"):
            dist.destroy_process_group()
"""
LAST_WORDS = {
    "exception": "ValueError: bad batch",
    "finally": "ValueError: bad batch",
    "sigkill": "was killed by SIGKILL",
    "early": "exited with code 0",
}


@pytest.mark.parametrize("kind", LAST_WORDS)
@pytest.mark.parametrize("turn", range(int(os.environ.get("MUSTER_ROUNDS", 1))))
def test_the_verdict_names_the_rank_at_fault(muster, sandbox, torch_env, kind, turn):
    culprit = (turn + list(LAST_WORDS).index(kind)) % RANKS
    sandbox.write("faulty.py", FAULTY)
    run = muster("run", "-n", RANKS, "--", "python", "faulty.py", kind, culprit, code=ANY)
    verdict = muster.status()["verdict"]
    assert [task["rank"] for task in verdict["culprits"]] == [culprit]
    assert run.code == verdict["exit_code"] != 0
    assert LAST_WORDS[kind] in run.err[run.err.rindex("muster: the job failed") :]


def test_a_spare_takes_over_and_training_reaches_the_same_weights(make_cluster, muster, torch_env):
    cluster = make_cluster(4)
    script = ("--", "python", "train_checkpoint.py")
    calm = muster("run", "-H", "n1,n2,n3", *script, "calm.pt")

    limits = ("--heartbeat-timeout", "6s", "--grace", "1s")
    run = muster.start("run", "-H", cluster.names, "--spares", 1, *limits, *script, "rough.pt")
    run.wait_for("saved step")
    cluster["n2"].crash()
    run.wait()

    status = muster.status()
    assert [task["host"] for task in status["tasks"]] == ["n1", "n4", "n3"]
    assert status["earlier_attempts"][0]["cause"] == "HOST_LOST"
    assert len(re.findall(r"starting at step [1-9]", run.out)) == 3
    assert_one_world(run.out, 3)
    assert set(re.findall(r"weights \w+", run.out)) == set(re.findall(r"weights \w+", calm.out))
