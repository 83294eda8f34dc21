"""Programs that call MPI_Init, built with two versions each of MPICH and of Open MPI."""

import re
import shlex
import shutil
import subprocess

import pytest

from harness import REPOSITORY, environment, need_program

SOURCE = REPOSITORY / "tests/programs/mpi_world.c"
MPI4PY = "from mpi4py import MPI; w = MPI.COMM_WORLD; print(w.rank, w.size, w.allreduce(w.rank))"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """build("mpich4") compiles the program once, and returns its path."""
    directory = tmp_path_factory.mktemp("mpi")

    def build(name):
        program = directory / name
        if name == "mpich4":
            need_program("mpiexec.hydra", "mpich")
            command = ["mpicc.mpich", SOURCE]
        else:
            prefix = environment(name[:-1])
            command = ["gcc", SOURCE, f"-I{prefix}/include", "-Wl,--allow-shlib-undefined"]
            # Debian's Open MPI 4 has the binary interface of version 5's header.
            own = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
            command += ["-l:libmpi.so.40"] if name == "openmpi4" else own
        if not program.exists():
            subprocess.run([*command, "-o", program], check=True)
        return program

    return build


@pytest.fixture
def use(build, cluster, sandbox):
    """use("mpich4") puts that build in the working directory as ./world."""
    return lambda name: shutil.copy(build(name), sandbox.cwd / "world")


@pytest.fixture(params=["mpich4", "mpich5"])
def mpich(request, use):
    use(request.param)


def world(*tasks_on_each_host):
    size = sum(tasks_on_each_host)
    here = [count for count in tasks_on_each_host for _ in range(count)]
    total = size * (size - 1) // 2
    return [f"[worker:{i}] rank {i} of {size}, sum {total}, {here[i]} here" for i in range(size)]


def test_one_world_knows_which_ranks_share_a_host(mpich, muster):
    assert muster("run", "-H", "n1:2,n2:1,n3:2", "./world").lines == world(2, 1, 2)


def test_wrappers_hide_nothing_and_programs_may_follow_each_other(mpich, muster):
    # subprocess closes every inherited descriptor.
    twice = "import subprocess; [subprocess.run('./world', check=True) for _ in range(2)]"
    job = muster("run", "-H", "n1,n2", "--", "/usr/bin/python3", "-c", twice)
    assert job.lines == sorted(2 * world(1, 1))


def test_mpi4py(cluster, muster, sandbox):
    sandbox.activate(environment("mpich"))
    job = muster("run", "-H", "n1:2,n2:1", "--", "python", "-c", MPI4PY)
    assert job.lines == [f"[worker:{i}] {i} 3 3" for i in range(3)]


@pytest.mark.parametrize(("code", "status"), [(7, 7), (0, 1)])
def test_an_abort_gives_its_rank_and_code_though_a_wrapper_hides_it(mpich, muster, code, status):
    command = ("sh", "-c", f"./world 2 {code}; true")
    job = muster("run", "-H", "n1:2,n2:1", "--", *command, code=status)
    verdict = f"worker:2 on n2 exited with code {status} (it called MPI_Abort with code {code})"
    assert f"the job failed: {verdict}" in job.err


def test_a_finalizer_sees_the_abort_and_the_next_attempt_is_a_new_world(mpich, muster):
    options = ("--max-restarts", 1, "--finalizer", "echo $MUSTER_RESULT $MUSTER_EXIT_CODE")
    job = muster("run", "-H", "n1,n2", *options, "./world", 1, 9)
    # MPICH 5 returns from MPI_Abort, so the program may print once more before it is killed.
    assert job.tasks["worker:1"][-3:] == ["failed 9", "rank 1 of 2, sum 1, 1 here", "succeeded 0"]


def test_a_rank_that_leaves_early_does_not_hang_the_others(mpich, muster):
    job = muster("run", "-H", "n1,n2", "./world", 1, "leave", code=1)
    assert re.search("the job failed: worker:1 .*never called MPI_Finalize", job.err)


@pytest.mark.parametrize("hosts", ["n1:1,n2:1", "n1:2"])
def test_a_rank_that_never_calls_mpi_init_is_named(use, muster, hosts):
    use("mpich4")
    job = muster("run", "-H", hosts, "--", "sh", "-c", "[ $RANK = 1 ] || ./world", code=1)
    assert re.search("the job failed: worker:1 ", job.err)
    assert "no-mpi" in job.err


def test_no_mpi_keeps_the_tasks_apart(use, muster):
    use("mpich4")
    job = muster("run", "-H", "n1,n2", "--framework", "torch,no-mpi", "./world")
    assert job.lines == [f"[worker:{i}] rank 0 of 1, sum 0, 1 here" for i in range(2)]


@pytest.mark.parametrize("name", ["mpich4", "openmpi4"])
def test_a_program_that_only_links_mpi_just_runs(use, muster, name):
    use(name)
    assert muster("run", "-H", "n1,n2", "./world", "idle").out.count("idle") == 2


def test_joins_under_hydra_form_one_world(mpich, cluster, muster):
    server = muster.serve()
    join = ("muster", "join", "--job", "j", "./world")
    job = cluster.head.run("mpiexec.hydra", "-hosts", "n1:2,n2:1", "-n", 3, *join, env=server.env)
    assert job.lines == world(2, 1)


def test_hydra_inside_tasks_on_one_host_keeps_its_own_worlds(mpich, muster):
    job = muster("run", "-n", 2, "--", "mpiexec.hydra", "-n", 2, "./world")
    assert job.out.count("of 2, sum 1") == 4


@pytest.fixture(params=["openmpi4", "openmpi5"])
def open_mpi(request, use, muster, sandbox):
    """Builds the program, and makes `mpirun` that version's."""
    use(request.param)
    need_program("mpirun.openmpi", "openmpi-bin")
    mpirun = environment("openmpi") / "bin/mpirun"
    if request.param == "openmpi4":
        mpirun = "/usr/bin/mpirun.openmpi"
    options = "--allow-run-as-root --oversubscribe --bind-to none"
    sandbox.write("mpi/bin/mpirun", f'#!/bin/sh\nexec {mpirun} {options} "$@"\n')
    sandbox.activate(sandbox.cwd / "mpi")


def test_open_mpi_is_refused_with_a_command_that_works(open_mpi, muster):
    job = muster("run", "-H", "n1,n2", "--", "sh", "-c", "./world", code=None)
    assert job.code != 0
    assert "rank" not in job.out
    job = muster("run", "-H", "n1,n2", "./world", code=job.code)
    advice = re.search("the job failed: .*it uses Open MPI.*; use: muster (.*?);", job.err)[1]
    job = muster(*shlex.split(advice.replace("HOST:SLOTS,...", "n1:1,n2:1")))
    assert job.lines == [f"[worker:0] rank {i} of 2, sum 1, 1 here" for i in range(2)]


def test_open_mpi_works_in_joins_that_its_mpirun_starts(open_mpi, cluster, muster):
    server = muster.serve()
    join = ("muster", "join", "--job", "j", "./world")
    assert cluster.head.run("mpirun", "-n", 2, *join, env=server.env).lines == world(2)


def test_open_mpis_mpirun_inside_tasks_on_one_host_keeps_working(open_mpi, muster):
    job = muster("run", "-n", 2, "--", "sh", "-c", "[ $RANK = 1 ] || mpirun -n 2 ./world")
    assert job.out.count("of 2, sum 1") == 2


def test_under_slurm_mpich_forms_one_world_and_open_mpi_is_refused(slurm, build, sandbox):
    def run(name):
        program = shutil.copy(build(name), sandbox.cwd)
        job = slurm.submit("--nodes=2", REPOSITORY / "deploy/slurm/run.sbatch", "--", program)
        return slurm.wait_end(job)[0], slurm.output(job)

    state, output = run("mpich4")
    assert state == "COMPLETED"
    assert all(line in output for line in world(1, 1))
    state, output = run("openmpi4")
    assert state == "FAILED"
    assert "it uses Open MPI" in output
