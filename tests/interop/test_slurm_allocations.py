"""What `muster run` and `muster join` make of a real Slurm's allocations, beside what srun does."""

import re
import shlex
import shutil

import pytest

from harness import ANY, REPOSITORY, need_program
from harness.gpus import fake_gpus
from harness.slurm import Slurm
from harness.training import assert_one_world

RUN = REPOSITORY / "deploy/slurm/run.sbatch"
JOIN = REPOSITORY / "deploy/slurm/join.sbatch"

PROBE = """\
#!/bin/sh
echo "$1 $SLURMD_NODENAME task $SLURM_PROCID/$SLURM_NTASKS local $SLURM_LOCALID" \\
  "node $SLURM_NODEID/$SLURM_NNODES of $SLURM_STEP_NODELIST $SLURM_JOB_NODELIST" \\
  "$SLURM_TASKS_PER_NODE job $SLURM_JOB_ID gpus=$CUDA_VISIBLE_DEVICES"
"""
# Slurm's other distributions give the same tasks other ranks.
COMPARE = """\
#!/bin/sh
if [ -n "$SLURM_HET_SIZE" ]; then
  env -u SLURM_NTASKS -u SLURM_NPROCS srun --distribution=block --het-group=0-1 ./probe srun
else
  srun --distribution=block ./probe srun
fi
muster run ./probe muster
job=$(scontrol --details show job $SLURM_JOB_ID)
if echo "$job" | grep -q GRES=gpu; then
  echo "$job" | sed -n 's/.*JOB_GRES=.*gpu:h100:\\([0-9]*\\).*/owns \\1/p'
  muster run --per-host gpu sh -c 'echo "uses $(hostname) $LOCAL_RANK $CUDA_VISIBLE_DEVICES"'
fi
"""
REQUESTS = [
    "-N2",
    "-N2 -n5",
    "-N2 -n5 --overcommit",
    "-N1-2 --ntasks-per-node=2 --cpus-per-task=2 --mem-per-cpu=10",
    "-N2 --gpus-per-node=2 --cpus-per-gpu=2",
    "-N2 --gres=gpu:h100:2,bandwidth:1 --ntasks-per-node=2",
    "-N2 --gpus=8",
    "-N2 --gpus=h100:6",
    "-N2 --ntasks-per-node=4 --gpus-per-task=1",
    "-N2 --ntasks-per-node=2 --gpus-per-task=1 --gpu-bind=none",
    "-n3 --gpus-per-task=2",
    "--gpus=6 --gpus-per-task=1",
    "-n6 --gpus-per-task=1 --exclusive",
    "-N2 --gpus=4 --ntasks-per-gpu=1",
    "-N1 --gpus=2 --ntasks-per-gpu=2",
    # srun's variables agree with its own ranks only if the components are in the nodes' order.
    "-w n1 -N1 -n1 -c2 --gpus=3 : -w n2 -N1 -n3 --gpus=2",
    "-w n1 -N1 -n2 : -w n2 -N1 --gpus-per-node=2",
]


@pytest.fixture
def gpu_slurm(make_cluster, sandbox):
    """Slurm with four GPUs on each of two hosts."""
    for program, package in (("slurmctld", ""), ("slurmd", ""), ("munged", "munge")):
        need_program(program, package)
    fake_gpus(sandbox, 4)
    return Slurm(make_cluster(2), gpus=4)


def said(output, word):
    return sorted(re.findall(rf"(?m)^(?:\[\S+\] )?{word} (.*)", output))


def masks_by_node(tasks):
    """Which of a node's tasks has which of its GPUs makes no difference."""
    return sorted((place.split()[0], gpus) for place, gpus in tasks)


def succeed(slurm, job):
    assert slurm.wait_end(job) == ("COMPLETED", 0), slurm.output(job)
    return slurm.output(job)


def test_each_request_gets_the_tasks_that_srun_starts_and_all_its_gpus(gpu_slurm, sandbox):
    sandbox.write("probe", PROBE)
    script = sandbox.write("compare", COMPARE)
    # The jobs share the hosts, so most have only a part of a host's CPUs and GPUs.
    jobs = {request: gpu_slurm.submit(*request.split(), script) for request in REQUESTS}
    for request, job in jobs.items():
        output = succeed(gpu_slurm, job)
        theirs, ours = (
            [line.split(" gpus=") for line in said(output, launcher)]
            for launcher in ("srun", "muster")
        )
        assert theirs, output
        assert [place for place, _ in ours] == [place for place, _ in theirs], (request, output)
        if "--gpu-bind=none" in request:
            # srun then sets no mask, and leaves it to a cgroup to hide other jobs' GPUs.
            assert {len(gpus.split(",")) for _, gpus in ours} == {2}, output
        else:
            assert masks_by_node(ours) == masks_by_node(theirs), (request, output)

        owned = sum(map(int, said(output, "owns")))
        assert (owned > 0) == ("gpu" in request), (request, output)
        uses = [line.split() for line in said(output, "uses")]
        used = {(host, gpus.split(",")[int(local_rank)]) for host, local_rank, gpus in uses}
        assert len(uses) == len(used) == owned, (request, output)


def test_the_nodes_of_a_heterogeneous_job_are_listed_in_the_order_of_their_ranks(
    gpu_slurm, sandbox
):
    """srun sorts this list, so that JAX would look for rank 0 on the wrong node."""
    sandbox.write("probe", PROBE)
    script = sandbox.write("batch", "#!/bin/sh\nmuster run ./probe muster\n")
    job = gpu_slurm.submit("-wn2", "-N1", "-n2", ":", "-wn1", "-N1", script)
    places = [line.split(" job ")[0] for line in said(succeed(gpu_slurm, job), "muster")]
    assert places == [
        "n1 task 2/3 local 0 node 1/2 of n[2,1] n[2,1] 2,1",
        "n2 task 0/3 local 0 node 0/2 of n[2,1] n[2,1] 2,1",
        "n2 task 1/3 local 1 node 0/2 of n[2,1] n[2,1] 2,1",
    ]


def test_a_node_may_have_more_gpus_than_one_before_it(gpu_slurm):
    holder = gpu_slurm.submit("-w", "n1", "--gpus=2", "--wrap", "echo up; sleep 999")
    gpu_slurm.wait_for(holder, "up")
    task = ["sh", "-c", "echo has $(hostname) $CUDA_VISIBLE_DEVICES"]
    job = gpu_slurm.submit("-N2", "--gpus=6", RUN, "--per-host=gpu", *task)
    assert said(succeed(gpu_slurm, job), "has") == ["n1 2,3"] * 2 + ["n2 0,1,2,3"] * 4
    gpu_slurm.cluster.head.run("scancel", holder)
    gpu_slurm.wait_end(holder)


def test_a_node_that_cannot_start_fails_a_job_of_a_task_for_each_gpu(gpu_slurm, sandbox):
    srun = f'case "$*" in *--nodelist=n2*) exit 1 ;; esac; exec {shutil.which("srun")} "$@"'
    sandbox.write("broken/bin/srun", f"#!/bin/sh\n{srun}\n")
    sandbox.activate(sandbox.cwd / "broken")
    job = gpu_slurm.submit("-N2", "--gpus=8", RUN, "--per-host=gpu", "echo", "ran")
    assert gpu_slurm.wait_end(job) == ("FAILED", 125), gpu_slurm.output(job)
    assert "n2" in gpu_slurm.output(job) and "] ran" not in gpu_slurm.output(job)


def test_a_job_submitted_from_another_jobs_step_has_its_own_allocation(gpu_slurm, sandbox, muster):
    sandbox.write("probe", PROBE)
    ticket = muster.serve().ticket
    script = f"muster run ./probe run && MUSTER_TICKET={ticket} sh {JOIN} ./probe join"
    script = sandbox.write("inner", f"#!/bin/sh\n{script}\n")
    # The first request is the step's own, so no count tells the inherited variables from true ones.
    outer = ["-N2", "--ntasks-per-node=2", "-c2", "--gpus-per-task=1", "--mem-per-cpu=10"]
    requests = {"-N2 --ntasks-per-node=2": 4, "-N2 --mem=10": 2, "-N1 -n3": 3}
    submit = "; ".join(f"sbatch --parsable {request} {script}" for request in requests)
    step = gpu_slurm.cluster.head.run(
        "srun", *outer, "sh", "-c", f"[ $SLURM_PROCID != 3 ] || {{ {submit}; }}"
    )
    for job, tasks in zip(step.out.split(), requests.values(), strict=True):
        output = succeed(gpu_slurm, job)
        for launcher in ("run", "join"):
            places = sorted(line.split()[2] for line in said(output, launcher))
            assert places == [f"{rank}/{tasks}" for rank in range(tasks)], output


def test_each_task_of_an_array_has_its_own_allocation(slurm, tmp_path):
    # The array's last task has the array's id, for which scontrol shows them all.
    task = "echo at $(hostname); : >up-$SLURM_ARRAY_TASK_ID; until [ -e up-1 ]; do sleep 0.1; done"
    job = slurm.submit("--array=0-1", "--exclusive", "-o", "slurm-%a.out", RUN, "sh", "-c", task)
    slurm.wait_end(job)
    assert sorted(said(slurm.output("0") + slurm.output("1"), "at")) == ["n1", "n2"]
    assert [len(said(slurm.output(index), "at")) for index in "01"] == [1, 1]


def test_an_interactive_shell_on_one_node_runs_on_the_whole_allocation(slurm):
    command = ["srun", "-N1", "-n1", "--pty", "muster", "run", "hostname"]
    shell = slurm.cluster.head.terminal("salloc", "-N2", "--ntasks-per-node=2", *command).wait()
    assert sorted(re.findall(r"(n\d)\r?$", shell.out, re.MULTILINE)) == ["n1", "n1", "n2", "n2"]


def test_run_refuses_to_be_copied_by_srun(slurm):
    head = slurm.cluster.head
    copies = head.run("srun", "-N2", "muster", "run", "hostname", code=2)
    assert "2 separate jobs" in copies.err and copies.out == ""
    # The steps of a job that is submitted from an interactive shell inherit its terminal's port.
    env = {"SLURM_PTY_PORT": 1}
    assert "separate" in head.run("srun", "-N2", "muster", "run", "true", env=env, code=2).err
    asked = head.run("srun", "-N2", "muster", "run", "-H", "localhost", "hostname")
    assert asked.lines == ["[worker:0] n1", "[worker:0] n2"]


def test_run_refuses_an_allocation_that_has_ended(slurm, muster):
    job = slurm.submit("--wrap", "true")
    slurm.wait_end(job)
    env = {"SLURM_JOB_ID": job, "SLURM_JOB_NODELIST": "n1"}
    run = muster("run", "hostname", env=env, code=ANY)
    assert run.code != 0 and f"job {job} is COMPLETED" in run.err


def test_the_variables_describe_the_job_and_not_the_allocation(slurm, sandbox):
    sandbox.write("probe", PROBE)
    options = ["--exclude", "n1", "--role", "worker=2", "--role", "ps=1"]
    job = slurm.submit("-N2", "--ntasks-per-node=4", RUN, *options, "./probe", "is")
    tail = f"of n2 n2 2 job {job} gpus="
    assert said(succeed(slurm, job), "is") == [
        f"n2 task /2 local  node /1 {tail}",
        f"n2 task 0/2 local 0 node 0/1 {tail}",
        f"n2 task 1/2 local 1 node 0/1 {tail}",
    ]


@pytest.fixture(params=[RUN, JOIN], ids=["run", "join"])
def submit(request, slurm, muster):
    """Runs `sbatch OPTIONS SCRIPT ARGUMENTS` with each script, and returns the job's output."""
    env = {"MUSTER_TICKET": muster.serve().ticket} if request.param == JOIN else {}

    def submit(options, *arguments):
        return succeed(slurm, slurm.submit(*shlex.split(options), request.param, *arguments, **env))

    return submit


def test_jax_forms_one_world_without_being_named(submit, tensorflow_env):
    assert_one_world(submit("-N1", "--per-host=2", "python", "train_jax.py"), 2)


def test_lightning_forms_one_world_from_slurms_variables(slurm, torch_env):
    script = ["python", "train_lightning.py", "--nodes", "2", "--devices", "1"]
    job = slurm.submit("-N2", RUN, "--framework=none", *script)
    assert_one_world(succeed(slurm, job), 2)


def test_the_scripts_take_any_request(submit, sandbox):
    wrapper = 'echo "is $SLURM_NODEID/$SLURM_NNODES $(scontrol show hostnames | head -1)"'
    wrapper += '; echo "cpus $SLURM_CPUS_PER_TASK"'
    output = submit("-N2 -c2 --job-name '-runs/a b é'", "sh", "-c", wrapper)
    assert said(output, "is") == ["0/2 n1", "1/2 n1"]
    assert said(output, "cpus") == ["2", "2"]

    output = submit("-N1 -n2 : -N1", "sh", "-c", "echo is $(hostname) $RANK $SLURM_PROCID")
    assert said(output, "is") == ["n1 0 0", "n1 1 1", "n2 2 2"]


def test_each_join_gets_the_cpus_of_a_task(slurm, muster):
    task = ["sh", "-c", "echo has $SLURM_CPUS_ON_NODE"]
    # A step that is not told of -c takes all eight.
    job = slurm.submit(
        "--exclusive", "-n1", "-c3", JOIN, *task, MUSTER_TICKET=muster.serve().ticket
    )
    assert said(succeed(slurm, job), "has") == ["3"]


def test_a_join_for_each_gpu_finds_it_by_local_rank(gpu_slurm, muster):
    request = ["-N1", "-n2", "--gpus-per-task=1"]
    task = ["--gpus=1", "sh", "-c", "echo has $LOCAL_RANK $CUDA_VISIBLE_DEVICES"]
    job = gpu_slurm.submit(*request, JOIN, *task, MUSTER_TICKET=muster.serve().ticket)
    assert said(succeed(gpu_slurm, job), "has") == ["0 0", "0 1"]


def test_tasks_have_the_scripts_environment_under_export_none(slurm, muster, binary, sandbox):
    # Slurm starts such a script with a login's variables, and steps with none.
    server = muster.serve()
    task = "sh -c 'echo has $HOME $OWN'"
    script = f"""\
#!/bin/sh
export PATH={binary.parent}:$PATH HOME={sandbox.cwd} OWN=yes MUSTER_TICKET={server.ticket}
muster run {task} && sh {JOIN} {task}
"""
    job = slurm.submit("-N2", "--export=NONE", sandbox.write("job", script))
    assert said(succeed(slurm, job), "has") == [f"{sandbox.cwd} yes"] * 4


def test_run_says_when_tasks_outnumber_their_cpus(gpu_slurm):
    def output(*options):
        job = gpu_slurm.submit("-N2", "--gpus-per-node=2", *options, RUN, "--per-host=gpu", "true")
        return succeed(gpu_slurm, job)

    assert "1 CPU on n1 for 2 tasks" in output()
    assert "CPU" not in output("--cpus-per-gpu=2")
