"""Placing tasks on free GPUs across hosts, with a stand-in for nvidia-smi."""

import re

import pytest

from harness.gpus import fake_gpus

WHERE = "echo $(hostname) ${CUDA_VISIBLE_DEVICES-unset}"
HOLD = f"{WHERE}; until [ -e finish ]; do sleep 0.1; done"


@pytest.fixture
def gpus(cluster, sandbox):
    """Four on each host, of which the second is in use."""
    fake_gpus(sandbox, 4, busy={1: 4711})


def places(job):
    return [line for _, lines in sorted(job.tasks.items()) for line in lines]


def test_a_job_file_with_three_kinds_of_role_runs_across_hosts(muster, sandbox, gpus, tmp_path):
    sandbox.write("venv/bin/activate", "export VENV=on")
    sandbox.write("upload.sh", "#!/bin/sh\ntouch done.$MUSTER_ROLE.$MUSTER_TASK_INDEX\n")
    sandbox.write(
        "serve.sh", f"#!/bin/sh\n{WHERE} $1\nmuster broadcast $MUSTER_ROLE\nexec sleep 600"
    )
    sandbox.write("train.sh", f"muster wait ps tensorboard >/dev/null\n{WHERE} $VENV $NCCL_DEBUG")
    sandbox.write(
        "job.yaml",
        """
        name: resnet
        hosts: n[1-3]
        env: {NCCL_DEBUG: WARN}
        init: [source venv/bin/activate]
        finalizer: ./upload.sh
        roles:
          ps: {count: 1, hosts: n3, command: ./serve.sh}
          worker: {count: 4, gpus: 1, command: [sh, train.sh]}
          tensorboard: {command: "./serve.sh {task_port}", linger: 100ms}
        """,
    )
    ps, board, *workers = places(muster("run", "-f", "job.yaml"))
    assert ps == "n3 unset"
    assert re.fullmatch(r"n1 unset \d+", board)
    assert workers == [f"{place} on WARN" for place in ("n1 0", "n1 2", "n1 3", "n2 0")]
    assert len(list(tmp_path.glob("done.*"))) == 6


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-n 3 --gpus 1 --placement spread", ["n1 0", "n1 2", "n2 0"]),
        ("-n 2+ --gpus 2", ["n1 0,2", "n2 0,2"]),
        ("-n 3 --gpus 3 --devices gpu,cpu", ["n1 0,2,3", "n1", "n2 0,2,3"]),
        ("-n 4 --shared-devices gpu", ["n1 0", "n1 2", "n1 3", "n1 0"]),
        ("--per-host gpu", ["n1 unset"] * 4 + ["n2 unset"] * 4),
    ],
)
def test_tasks_go_where_the_options_say(muster, gpus, flags, expected):
    assert places(muster("run", "-H", "n1,n2", *flags.split(), "sh", "-c", WHERE)) == expected


def test_jobs_that_start_at_once_never_share_a_gpu(muster, gpus, tmp_path):
    flags = ("-H", "n1,n2,n3", "-n", 3, "--gpus", 1, "sh", "-c", HOLD)
    jobs = [muster.start("run", *flags) for _ in range(3)]
    for job in jobs:
        job.wait_for(r"\] n\d \d$", count=3)
    assert len({place for job in jobs for place in places(job)}) == 9
    refused = muster("run", *flags, code=125)
    assert "n2 has 0 of 4 GPUs" in " ".join(refused.err.split())
    (tmp_path / "finish").touch()
    for job in jobs:
        job.wait()


def test_a_request_that_cannot_be_met_starts_nothing(muster, gpus, tmp_path):
    job = muster(
        "run", "-H", "n1,n2", "-n", 7, "--gpus", 1, "--init", "touch ran", "true", code=125
    )
    words = " ".join(job.err.split())
    assert "7 worker tasks with 1 GPU each, but there is room for 6" in words
    assert "n1 has 3 of 4 GPUs (GPU 1 is in use by pid 4711)" in words
    assert not (tmp_path / "ran").exists()


def test_a_dry_run_shows_the_allocation_that_the_job_then_has(muster, gpus, tmp_path):
    flags = ("-H", "n1,n2", "-n", 4, "--gpus", 1)
    table = muster("run", *flags, "--dry-run").out
    assert re.search(r"^n1 +gpu 1 .* in use by pid 4711$", table, re.MULTILINE)
    assert re.search(r"^n2 +gpu 0 .* worker:3$", table, re.MULTILINE)
    assert re.search(r"^n2 +gpu 2 .* free$", table, re.MULTILINE)
    job = muster.start("run", *flags, "sh", "-c", HOLD)
    job.wait_for(r"\] n\d \d$", count=4)
    assert table in muster("status", "--devices").out
    (tmp_path / "finish").touch()
    job.wait()


def test_one_task_for_each_gpu_does_not_go_on_without_a_host(muster, gpus, tmp_path):
    holder = muster.start("run", "-H", "n2", "-n", 1, "--gpus", 1, "sh", "-c", HOLD)
    holder.wait_for(r"\] n2 0$")
    refused = muster("run", "-H", "n1,n2", "--per-host", "gpu", "sh", "-c", WHERE, code=125)
    assert "every GPU of n2, but GPU 0 is held by Muster job" in " ".join(refused.err.split())
    assert not refused.tasks
    (tmp_path / "finish").touch()
    holder.wait()
