"""`muster join` under the real Hydra and Open MPI launchers."""

import os

import pytest

from harness import ANY, need_program


@pytest.fixture(params=["mpiexec.hydra", "mpirun.openmpi"])
def mpiexec(request):
    hydra = request.param == "mpiexec.hydra"
    need_program(request.param, "mpich" if hydra else "openmpi-bin")
    return [request.param] if hydra else [request.param, "--allow-run-as-root", "--oversubscribe"]


@pytest.fixture
def start(mpiexec, sandbox, server):
    def start(count, script):
        join = ("muster", "join", "--job", "j", "--", "sh", "-c", script)
        return sandbox.start(*mpiexec, "-n", count, *join, env=server.env)

    return start


def test_a_join_needs_nothing_more(start):
    job = start(4, "echo $PMI_RANK$OMPI_COMM_WORLD_RANK $RANK/$WORLD_SIZE $LOCAL_RANK").wait()
    assert job.lines == [f"[worker:{i}] {i} {i}/4 {i}" for i in range(4)]


def test_each_launch_is_a_run_of_its_own(start, server, tmp_path):
    first = start(2, "echo up; until [ -e finish ]; do sleep 0.1; done")
    first.wait_for("up$", count=2)
    assert len(start(3, "echo also").wait().lines) == 3
    (tmp_path / "finish").touch()
    first.wait()
    assert len({job["run_id"] for job in server.jobs()}) == 2


def test_a_failure_reaches_the_launcher_with_its_verdict(start):
    job = start(3, "[ $RANK != 1 ] || exit 7; exec sleep 600").wait(ANY)
    assert job.code == 7
    assert "worker:1" in job.err


def test_hydra_across_hosts_gives_local_ranks_by_host(cluster, muster):
    need_program("mpiexec.hydra", "mpich")
    server = muster.serve()
    join = ("muster", "join", "--job", "j", "--", "sh", "-c", "echo $(hostname) $LOCAL_RANK")
    job = cluster.head.run("mpiexec.hydra", "-hosts", "n2:2,n1:1", "-n", 3, *join, env=server.env)
    assert job.lines == ["[worker:0] n2 0", "[worker:1] n2 1", "[worker:2] n1 0"]


def test_a_join_of_several_tasks_gives_each_its_own_place(mpiexec, sandbox, server):
    ompi = "$OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK"
    hydra = "$PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID"
    script = f"echo {hydra if 'hydra' in mpiexec[0] else ompi} $PMIX_RANK $PMI_FD"
    join = ("muster", "join", "--job", "j", "--per-host", 4, "--", "sh", "-c", script)
    job = sandbox.run(*mpiexec, "-n", 1, *join, env=server.env)
    assert job.lines == [f"[worker:{i}] {i}/4 {i}" for i in range(4)]


def test_open_mpis_default_binding_does_not_confine_a_hosts_tasks(sandbox, server):
    need_program("mpirun.openmpi", "openmpi-bin")

    def cpus(*options):
        mpirun = ("mpirun.openmpi", "--allow-run-as-root", "-n", 1, *options)
        join = ("muster", "join", "--job", "j", "--per-host", 2, "--", "python3", "-c")
        script = "import os; print(len(os.sched_getaffinity(0)))"
        job = sandbox.run(*mpirun, *join, script, env=server.env)
        return {int(lines[0]) for lines in job.tasks.values()}

    assert cpus() == {len(os.sched_getaffinity(0))}
    assert cpus("--bind-to", "hwthread") == {1}
