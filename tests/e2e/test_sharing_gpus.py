"""`muster hosts` and --wait-free, with a stand-in nvidia-smi."""

import json
import os
import re
import signal

import pytest

from harness import wait_until
from harness.delays import SHORT_TIMEOUT
from harness.gpus import change_gpu, fake_gpus

WAIT = ("--wait-free", "1h")
MASK = ("sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset}")


def detach(muster, *options, **more):
    return muster("run", "--detach", *options, "sleep", 600, **more).out.strip()


def test_hosts_tells_who_has_each_gpu(muster, sandbox):
    fake_gpus(sandbox, 6)
    held = detach(muster, "--name", "lr=1e-3,bs=8", "--gpus", 1, env={"USER": "ann.with.long.name"})
    unlocked = detach(muster, "--name", "plain")
    change_gpu(sandbox, 1, pid=muster.status(unlocked)["tasks"][0]["state"]["pid"], used_mib=2048)
    change_gpu(sandbox, 2, pid=sandbox.start("sleep", 600).pid)
    change_gpu(sandbox, 3, used_mib=30720)
    change_gpu(sandbox, 4, lost=True)
    me = sandbox.run("id", "-nu").out.strip()

    _, *rows, count = muster("hosts", env={"CUDA_VISIBLE_DEVICES": "5"}).out.splitlines()
    cells = [re.split(r"\s{2,}", row)[3:] for row in rows]
    assert cells[0] == ["0.0/79.6 GiB", "held", "ann.with.long.name", f"lr=1e-3,bs=8 ({held})"]
    assert cells[1][:4] == ["2.0/79.6 GiB", "busy", me, f"plain ({unlocked})"]
    assert cells[2][1:4] == ["busy", me, "-"] and cells[2][4].endswith(" python")
    assert cells[3][0] == "30.0/79.6 GiB" and "not visible here" in cells[3][4]
    assert cells[4][1] == "unusable" and cells[5][1] == "free"
    assert count == "1 of 6 GPUs free"

    gpus = json.loads(muster("hosts", "--json").out)["hosts"][0]["gpus"]
    assert gpus[0]["holder"]["pid"] == muster.status(held)["hosts"][0]["pid"]
    assert int(gpus[1]["memory_used"]) == 2 << 30
    muster("stop", held, unlocked)


def test_hosts_tells_a_host_without_gpus_from_one_whose_driver_fails(muster, sandbox):
    fake_gpus(sandbox, 0)
    assert "no GPU" in muster("hosts").out
    sandbox.write("nvidia/bin/nvidia-smi", "#!/bin/sh\necho Driver/library mismatch; exit 18")
    assert "Driver/library mismatch" in muster("hosts", code=1).out


def test_a_sweep_of_six_runs_on_four_gpus(muster, sandbox):
    fake_gpus(sandbox, 4)
    # mkdir fails if another run has the same GPU.
    script = "mkdir gpu$CUDA_VISIBLE_DEVICES && until [ -e go ]; do sleep 0.05; done"
    options = [
        "--detach",
        "--gpus",
        1,
        *WAIT,
        "sh",
        "-c",
        script + " && rmdir gpu$CUDA_VISIBLE_DEVICES",
    ]
    runs = [muster.start("run", "--name", f"lr={i}", *options) for i in range(6)]
    ids = [run.wait().out.strip() for run in runs]
    assert any("the job waits: " in run.err for run in runs)
    wait_until(lambda: len(list(sandbox.cwd.glob("gpu*"))) == 4)
    wait_until(lambda: muster("jobs").out.count(" waiting ") == 2)
    sandbox.write("go", "")
    for job in ids:
        muster("status", "--wait", job)


@pytest.mark.parametrize("wants", ["-n 2 --gpus 1", "--per-host 2 --gpus 1", "--per-host gpu"])
def test_a_waiting_job_says_for_whom_and_holds_nothing(muster, sandbox, wants):
    fake_gpus(sandbox, 2)
    holder = detach(muster, "--gpus", 1)
    job = muster.start("run", *wants.split(), *WAIT, *MASK)
    job.wait_for(f"held by Muster job {holder}")
    assert muster("run", "--gpus", 1, *MASK).tasks == {"worker:0": ["1"]}
    muster("stop", holder)
    assert len(job.wait().tasks) == 2


@pytest.mark.parametrize("wants", ["--gpus 1", "--per-host gpu"])
def test_it_waits_for_another_program_past_the_time_for_registering(server, sandbox, wants):
    fake_gpus(sandbox, 1, busy={0: 4711})
    options = [
        "--ticket",
        server.ticket,
        "--register-timeout",
        SHORT_TIMEOUT,
        *wants.split(),
        *WAIT,
    ]
    job = server.start("run", *options, *MASK)
    server.wait_status(
        lambda s: "pid 4711" in s["waiting_for"] and s["now_at"] > s["created_at"] + SHORT_TIMEOUT
    )
    server.restart()
    change_gpu(sandbox, 0, pid=None)
    assert len(job.wait().tasks) == 1


@pytest.mark.parametrize("wants", ["--gpus 1", "--per-host gpu"])
def test_the_wait_outlasts_a_failure_of_nvidia_smi(muster, sandbox, wants):
    fake_gpus(sandbox, 1, busy={0: 4711})
    job = muster.start("run", *wants.split(), *WAIT, *MASK)
    muster.wait_status(lambda status: status["waits_for_resources"])
    program = sandbox.cwd / "nvidia/bin/nvidia-smi"
    working = program.read_text()
    sandbox.write("next", "#!/bin/sh\necho Unknown Error; exit 255").replace(program)
    muster.wait_status(lambda status: "unknown state" in status["waiting_for"])
    change_gpu(sandbox, 0, pid=None)
    sandbox.write("next", working).replace(program)
    assert len(job.wait().tasks) == 1


def test_the_wait_ends_at_its_limit_or_at_ctrl_c(muster, sandbox):
    fake_gpus(sandbox, 1, busy={0: 4711})
    assert "--wait-free 1h" in muster("run", "--gpus", 1, "true", code=125).err
    late = muster("run", "--gpus", 1, "--wait-free", "300ms", "true", code=125)
    assert "gave up after 300ms (--wait-free)" in late.err and "4711" in late.err
    job = muster.start("run", "--name", "j", "--gpus", 1, *WAIT, "true")
    muster.wait_status(lambda status: status["waits_for_resources"], "j")
    job.signal(signal.SIGINT)
    job.wait(130)
    assert not muster.status("j")["waits_for_resources"]


@pytest.mark.parametrize("wants", ["-n 3 --gpus 1", "-n 2 --gpus 1", "--per-host gpu"])
def test_a_job_that_could_never_fit_does_not_wait(muster, sandbox, wants):
    fake_gpus(sandbox, 2, busy={0: 4711})
    change_gpu(sandbox, 1, lost=True)
    assert "--wait-free" not in muster("run", *wants.split(), *WAIT, "true", code=125).err


def test_a_job_that_asks_for_nothing_is_refused_and_does_not_start_at_once(muster):
    assert "nothing to wait for" in muster("run", *WAIT, "true", code=2).err


def test_a_restart_waits_for_another_gpu_when_its_own_is_lost(muster, sandbox):
    fake_gpus(sandbox, 2)
    script = "echo up; until [ -e go ]; do sleep 0.05; done; [ $MUSTER_ATTEMPT = 1 ]"
    job = muster.start("run", "--gpus", 1, "--max-restarts", 1, *WAIT, "sh", "-c", script)
    job.wait_for(r"\] up")
    holder = detach(muster, "--gpus", 1)
    change_gpu(sandbox, 0, lost=True)
    sandbox.write("go", "")
    muster.wait_status(lambda status: status["waits_for_resources"], "sh")
    muster("stop", holder)
    assert job.wait().out.count("] up") == 2


def test_it_waits_for_cpus_and_does_not_share_them(muster):
    # The locks on CPUs span all tests on the machine, so the first job may have to wait too.
    cpus = ("--cpus", len(os.sched_getaffinity(0)), *WAIT)
    holder = detach(muster, *cpus)
    muster.wait_status(lambda status: status["phase"] == "RUNNING", holder)
    waiter = muster("run", "--detach", *cpus, "true")
    assert "has 0 CPUs" in waiter.err
    muster("stop", holder)
    muster("status", "--wait", waiter.out.strip())
