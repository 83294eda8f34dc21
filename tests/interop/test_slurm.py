"""deploy/slurm's scripts, under a real slurmctld and slurmd."""

import pytest

from harness import REPOSITORY
from harness.training import assert_one_world

RUN = REPOSITORY / "deploy/slurm/run.sbatch"
JOIN = REPOSITORY / "deploy/slurm/join.sbatch"
PLACE = ["--", "sh", "-c", "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $(hostname)"]
TWO_BY_TWO = {
    "[worker:0] 0/4 0/2 n1",
    "[worker:1] 1/4 1/2 n1",
    "[worker:2] 2/4 0/2 n2",
    "[worker:3] 3/4 1/2 n2",
}
FINALIZER = ["--finalizer", 'echo $MUSTER_RESULT >>"finalized-$RANK"']


@pytest.fixture
def submit(slurm, muster):
    """Submits one of the scripts on both nodes. `submit.server` is the one that JOIN uses."""

    def submit(script, *args, sbatch=()):
        env = {}
        if script == JOIN:
            submit.server = muster.serve()
            env = {"MUSTER_TICKET": submit.server.ticket}
        return slurm.submit("--nodes=2", *sbatch, script, *args, **env)

    return submit


either_script = pytest.mark.parametrize("script", [RUN, JOIN], ids=["run", "join"])


def test_run_trains_on_the_allocation_without_ssh(slurm, submit, torch_env):
    job = submit(RUN, "--", "python", "train.py")
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    assert_one_world(slurm.output(job), 2)
    assert [host.ssh_logins for host in slurm.cluster] == [0, 0]


@pytest.mark.parametrize(
    ("script", "sbatch", "options"),
    [
        pytest.param(RUN, ["--ntasks-per-node=2"], [], id="run-slots-from-slurm"),
        pytest.param(RUN, [], ["--per-host=2"], id="run-per-host"),
        pytest.param(JOIN, ["--ntasks-per-node=2"], [], id="a-join-a-task"),
        pytest.param(JOIN, [], ["--per-host=2"], id="a-join-a-host"),
    ],
)
def test_ranks_follow_the_allocation(slurm, submit, script, sbatch, options):
    job = submit(script, *options, *PLACE, sbatch=sbatch)
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    assert set(slurm.output(job).splitlines()) >= TWO_BY_TWO


@either_script
def test_slurm_gets_the_root_causes_status(slurm, submit, script):
    job = submit(script, "--", "sh", "-c", "[ $RANK = 1 ] && exit 7; exec sleep 999")
    assert slurm.wait_end(job) == ("FAILED", 7), slurm.output(job)
    assert "worker:1 on n2" in slurm.output(job)


@either_script
def test_scancel_stops_the_tasks_and_runs_the_finalizers(slurm, submit, script, tmp_path):
    # Slurm signals a shell's children before the shell, which must not end with them.
    task = "trap 'sleep 1; : >saved-$RANK; exit' TERM; echo up; while :; do sleep 0.1; done"
    job = submit(script, *FINALIZER, "--", "sh", "-c", task)
    slurm.wait_for(job, "] up", 2)
    slurm.cluster.head.run("scancel", job)
    assert slurm.wait_end(job)[0] == "CANCELLED"
    for rank in (0, 1):
        assert (tmp_path / f"saved-{rank}").exists(), slurm.output(job)
        assert (tmp_path / f"finalized-{rank}").read_text() == "stopped\n", slurm.output(job)


def test_run_starts_a_killed_agent_again(slurm, submit, muster):
    task = "echo up; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 999"
    job = submit(RUN, "--max-restarts=1", "--heartbeat-timeout=6s", "--grace=1s", "sh", "-c", task)
    slurm.wait_for(job, "] up", 2)
    slurm.cluster["n2"].configure("kill", "-KILL", muster.status()["hosts"][1]["pid"])
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    assert "n2 is back" in slurm.output(job)


def test_a_finalizer_outlives_a_late_sigterm_from_slurm(slurm, submit):
    # Slurm signals each node in its own time, when Muster may have begun the finalizers there.
    finalizer = "echo begun; until [ -e cancelled ]; do sleep 0.1; done; echo finished"
    job = submit(RUN, "--finalizer", finalizer, "--", "true")
    slurm.wait_for(job, "] begun", 2)
    slurm.cluster.head.run("scancel", job)
    slurm.wait_for(job, "CANCELLED")
    slurm.cluster.head.run("sh", "-c", "sleep 1; touch cancelled")
    slurm.wait_end(job)
    assert slurm.output(job).count("] finished") == 2, slurm.output(job)


@either_script
def test_a_requeue_is_a_new_run(slurm, submit, script, muster, tmp_path):
    task = 'echo up; [ -n "$SLURM_RESTART_COUNT" ] || exec sleep 999'
    job = submit(script, *FINALIZER, "--", "sh", "-c", task)
    slurm.wait_for(job, "] up", 2)
    slurm.requeue(job)
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    assert (tmp_path / "finalized-1").read_text() == "stopped\nsucceeded\n"
    jobs = (submit.server if script == JOIN else muster).jobs()
    assert [job["verdict"]["result"] for job in jobs] == ["STOPPED", "SUCCEEDED"]


def test_tasks_see_the_variables_that_run_hides_from_srun(slurm, submit):
    job = submit(RUN, "sh", "-c", "echo cpus=$SLURM_CPUS_PER_TASK", sbatch=["--cpus-per-task=2"])
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    assert slurm.output(job).count("cpus=2") == 2, slurm.output(job)


def test_exec_runs_once_on_each_node_of_the_allocation(slurm):
    job = slurm.submit("--nodes=2", "--ntasks-per-node=2", "--wrap", "muster exec -- hostname")
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    lines = sorted(slurm.output(job).splitlines())
    assert lines == ["[n1] n1", "[n2] n2", "muster: exit 0 on 2 of 2 hosts"]
    assert [host.ssh_logins for host in slurm.cluster] == [0, 0]
