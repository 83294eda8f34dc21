"""A PyTorch job with DataLoader workers saves its checkpoint when it is told to stop."""

import signal

import pytest

from harness import REPOSITORY, environment
from harness.hangs import copy_programs
from harness.slurm import Slurm

TRAIN = "python saves_on_sigterm.py"
# Each rank of a job runs in another way.
WAYS = {
    "directly": f"exec {TRAIN}",
    "bash": "exec bash run.sh",
    "tee": f"{TRAIN} 2>&1 | tee log",
    "uv": f"exec uv run --no-project --offline {TRAIN}",
    "conda": f'exec conda run --prefix "$TORCH" {TRAIN}',
}
RANKS = len(WAYS)


@pytest.fixture
def each_way(sandbox, torch_env):
    """The command of a job with one rank for each way."""
    copy_programs(sandbox)
    sandbox.env["PATH"] += f":{environment('wrappers')}/bin"
    sandbox.env["TORCH"] = str(torch_env)
    sandbox.write("run.sh", f"{TRAIN}\ntouch went-on")
    cases = "".join(f"{rank}) {line};;\n" for rank, line in enumerate(WAYS.values()))
    return sandbox.write("each_way", f"#!/bin/bash\ncase $RANK in\n{cases}esac")


def assert_all_saved(directory, output, ranks=RANKS):
    assert len(list(directory.glob("saved-*"))) == ranks, output
    assert output.count("saved after 1 signals") == ranks, output
    assert not (directory / "went-on").exists()


def test_muster_stop(muster, each_way, tmp_path):
    job = muster.start("run", "-n", RANKS, each_way)
    # conda holds its program's output back, but no rank trains before all do.
    job.wait_for("training", RANKS - 1)
    muster("stop", muster.status()["id"])
    assert_all_saved(tmp_path, job.wait(143).out)


def test_a_pods_sigterm_though_it_comes_twice(server, each_way, tmp_path):
    join = server.join("j", "-n", RANKS, "--per-host", RANKS, each_way)
    join.wait_for("training", RANKS - 1)
    join.signal(signal.SIGTERM)
    server.wait_status(lambda status: status["phase"] != "RUNNING", "j")
    join.signal(signal.SIGTERM)
    assert_all_saved(tmp_path, join.wait(143).out)


def test_scancel(make_cluster, each_way, tmp_path):
    # Like proctrack/cgroup, this has Slurm signal Muster and not the processes below its keepers.
    slurm = Slurm(make_cluster(1), proctrack="pgid")
    job = slurm.submit(REPOSITORY / "deploy/slurm/run.sbatch", "--per-host", RANKS, each_way)
    slurm.wait_for(job, "training", RANKS - 1)
    slurm.cluster.head.run("scancel", job)
    assert slurm.wait_end(job)[0] == "CANCELLED"
    assert_all_saved(tmp_path, slurm.output(job))


def test_where_slurm_signals_every_process_it_can_be_told_not_to(make_cluster, each_way, tmp_path):
    slurm = Slurm(make_cluster(1), proctrack="linuxproc")
    job = slurm.submit(REPOSITORY / "deploy/slurm/run.sbatch", each_way)
    slurm.wait_for(job, "training")
    slurm.cluster.head.run("scancel", "--batch", "--signal=TERM", job)
    slurm.wait_end(job)
    assert_all_saved(tmp_path, slurm.output(job), ranks=1)


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_ranks_get_the_signal_though_the_script_that_spawned_them_handles_it(
    muster, sandbox, torch_env, tmp_path, method
):
    copy_programs(sandbox)
    spawner = f"""
        import os, runpy, signal, torch.multiprocessing

        signal.signal(signal.SIGTERM, lambda *_: None)

        def train(rank):
            os.environ.update(RANK=str(rank), WORLD_SIZE="2")
            torch.multiprocessing.set_start_method("fork", force=True)
            runpy.run_path("saves_on_sigterm.py")

        if __name__ == "__main__":
            torch.multiprocessing.start_processes(train, nprocs=2, start_method="{method}")
        """
    sandbox.write("spawner.py", spawner)
    job = muster.start("run", "python", "spawner.py")
    job.wait_for("training", 2)
    job.signal(signal.SIGTERM)
    assert_all_saved(tmp_path, job.wait(143).out, ranks=2)


def test_a_nested_torchrun_is_passed_over(muster, sandbox, torch_env, tmp_path):
    copy_programs(sandbox)
    job = muster.start("run", "torchrun", "--standalone", "--nproc-per-node=2", TRAIN.split()[1])
    job.wait_for("training", 2)
    job.signal(signal.SIGTERM)
    assert_all_saved(tmp_path, job.wait(143).out, ranks=2)
