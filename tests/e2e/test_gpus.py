"""GPUs and CPUs that are lost, taken or held while jobs want them, with a stand-in nvidia-smi."""

import re
import shutil

import pytest

from harness.delays import SHORT_TIMEOUT
from harness.gpus import change_gpu, fake_gpus
from harness.needs import need
from harness.process import wait_until

MASK = ("sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset}")
HOLD = ("sh", "-c", "echo $MUSTER_JOB; exec sleep 600")
FAIL_ONCE = (
    "sh",
    "-c",
    "echo mask ${CUDA_VISIBLE_DEVICES-unset}; [ $MUSTER_ATTEMPT = 1 ] && exit\n"
    "until [ -e fail ]; do sleep 0.05; done; exit 1",
)


def words(text):
    return " ".join(text.split())


def outputs(job):
    return [line for _, lines in sorted(job.tasks.items()) for line in lines]


def test_a_task_with_gpus_is_a_node_of_its_own(muster, sandbox):
    fake_gpus(sandbox, 3, busy={0: 4711})
    names = "CUDA_VISIBLE_DEVICES LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK MUSTER_LOCAL_RANK"
    show = ("sh", "-c", f"echo $(printenv {names} PET_NNODES) {{node_rank}}/{{num_nodes}}")
    run = muster("run", "-n", 2, "--gpus", 1, *show)
    assert outputs(run) == ["1 0 1 0 0 2 0/2", "2 0 1 1 1 2 1/2"]


def test_a_lost_gpu_is_named_and_the_others_are_masked_by_uuid(muster, sandbox):
    uuids = fake_gpus(sandbox, 3)
    change_gpu(sandbox, 0, lost=True)
    fault = "is faulty: Unable to determine the device handle for GPU0: 0000:00:00.0"
    run = muster("run", "-n", 2, "--gpus", 1, *MASK)
    assert outputs(run) == uuids[1:]
    assert words(run.err).count(fault) == 1
    assert fault in words(muster("run", "-n", 3, "--gpus", 1, *MASK, code=125).err)
    assert fault in words(muster("doctor", code=1).out)


def test_one_task_for_each_gpu_never_runs_short_of_a_lost_one(muster, sandbox):
    uuids = fake_gpus(sandbox, 3)
    change_gpu(sandbox, 0, lost=True)
    for mask in (None, "1,0", ",".join(uuids)):
        run = muster(
            "run", "--per-host", "gpu", *MASK, env={"CUDA_VISIBLE_DEVICES": mask}, code=125
        )
        assert "device handle for GPU0" in words(run.err)
        assert not run.tasks
    run = muster("run", "--per-host", "gpu", *MASK, env={"CUDA_VISIBLE_DEVICES": "2,1"})
    assert outputs(run) == [f"{uuids[2]},{uuids[1]}"] * 2


@pytest.mark.parametrize("taken", [{"pid": 4711}, {"used_mib": 30000}])
def test_a_gpu_that_is_taken_while_a_join_waits_is_not_used(server, sandbox, taken):
    fake_gpus(sandbox, 3)
    first = server.join("j", "-n", 2, "--gpus", 1, *MASK, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    server.wait_status(lambda status: status["hosts"], "j")
    change_gpu(sandbox, 0, **taken)
    second = server.join("j", "-n", 2, "--gpus", 1, *MASK, env={"CUDA_VISIBLE_DEVICES": "2"})
    assert outputs(first.wait()) + outputs(second.wait()) == ["1", "2"]


def test_a_waiting_join_starts_when_its_gpu_is_free(server, sandbox):
    fake_gpus(sandbox, 1, busy={0: 4711})
    join = server.join("j", "-n", 1, "--gpus", 1, *MASK)
    server.wait_status(lambda status: "pid 4711" in status["waiting_for"], "j")
    change_gpu(sandbox, 0, pid=None)
    assert outputs(join.wait()) == ["0"]


def test_a_restart_moves_off_a_gpu_that_was_lost(muster, sandbox):
    uuids = fake_gpus(sandbox, 2)
    job = muster.start("run", "-n", 1, "--gpus", 1, "--max-restarts", 1, *FAIL_ONCE)
    job.wait_for("mask 0")
    change_gpu(sandbox, 0, lost=True)
    sandbox.write("fail", "")
    assert re.findall(r"mask (.*)", job.wait().out) == ["0", uuids[1]]
    assert "GPU 0 is faulty" in job.err


def test_a_restart_of_one_task_for_each_gpu_names_a_gpu_that_was_lost(muster, sandbox):
    fake_gpus(sandbox, 2)
    job = muster.start("run", "--per-host", "gpu", "--max-restarts", 1, *FAIL_ONCE)
    job.wait_for("mask unset", count=2)
    change_gpu(sandbox, 1, lost=True)
    sandbox.write("fail", "")
    assert "GPU 1 is faulty" in words(job.wait(126).err)
    assert job.out.count("mask") == 2


def test_an_agent_is_heard_while_nvidia_smi_hangs(muster, sandbox):
    fake_gpus(sandbox, 1)
    options = ("-n", 1, "--gpus", 1, "--max-restarts", 1, "--heartbeat-timeout", SHORT_TIMEOUT)
    job = muster.start("run", *options, *FAIL_ONCE)
    job.wait_for("mask 0")
    hang = sandbox.write("nvidia/hang", "")
    sandbox.write("fail", "")
    wait_until((sandbox.cwd / "nvidia/hanging").exists, "nvidia-smi to hang")
    since = muster.status()["now_at"]
    muster.wait_status(lambda status: status["hosts"][0]["last_heard_at"] > since)
    hang.unlink()
    assert job.wait().out.count("mask 0") == 2


@pytest.mark.parametrize("holder", ["-n 1 --gpus 2", "--per-host gpu"])
@pytest.mark.parametrize("rival", ["-n 1 --gpus 1", "--per-host gpu"])
def test_a_job_is_told_who_holds_the_gpus(muster, sandbox, holder, rival):
    fake_gpus(sandbox, 2)
    job = muster.start("run", *holder.split(), *HOLD, env={"USER": "ann"}).wait_for(r"\] (\w+)$")[1]
    refused = muster("run", *rival.split(), *MASK, code=125)
    assert f"is held by Muster job {job} of ann, pid " in words(refused.err)
    assert not refused.tasks


def test_one_task_for_each_gpu_names_other_programs_and_runs(muster, sandbox):
    fake_gpus(sandbox, 2, busy={1: 4711})
    run = muster("run", "--per-host", "gpu", *MASK)
    assert outputs(run) == ["unset", "unset"]
    assert "GPU 1 is in use by pid 4711" in words(run.err)


def test_a_job_within_a_task_may_use_that_task_s_gpus(muster, sandbox):
    fake_gpus(sandbox, 3, busy={0: 4711})
    run = muster("run", "-n", 1, "--gpus", 2, "muster", "run", "--per-host", "gpu", *MASK)
    assert run.out.count("] 1,2") == 2


@pytest.mark.parametrize("flags", ["--gpus 1", "--per-host gpu"])
def test_amd_gpus_are_said_to_be_unsupported(muster, sandbox, flags):
    need(not shutil.which("nvidia-smi"), "needs a GPU driver to be absent")
    sandbox.write("bin/rocm-smi", "#!/bin/sh\n")
    sandbox.activate(sandbox.cwd)
    assert "cannot list AMD GPUs" in words(muster("run", *flags.split(), "true", code=125).err)
