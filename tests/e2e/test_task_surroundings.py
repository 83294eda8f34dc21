"""What a task is given: arguments, variables, descriptors, ports and resources."""

import json
import os
import random
import signal
import subprocess
import sys

import pytest

from harness import need, wait_until
from harness.gpus import fake_gpus

SHOW_GPUS = ("sh", "-c", 'echo "${CUDA_VISIBLE_DEVICES-unset}."')
# Binds both of its ports with the socket option in argv[1], and leaves them in TIME_WAIT.
SERVE = """
    import os, socket, sys
    for name in ["MUSTER_TASK_PORT"] + ["MASTER_PORT"] * (os.environ["RANK"] == "0"):
        server = socket.socket()
        if sys.argv[1:]:
            server.setsockopt(socket.SOL_SOCKET, getattr(socket, sys.argv[1]), 1)
        server.bind(("127.0.0.1", int(os.environ[name])))
        server.listen()
        client = socket.create_connection(server.getsockname())
        server.accept()[0].close()
        client.close()
        print(os.environ[name])
    """


def test_arguments_arrive_as_typed(muster):
    words = ["two words", "", "it's", '{"k":1}', "$HOME", "*", "--help", "${task_index}", b"\xff"]
    run = muster("run", "--raw", "printf", "<%s>", *words)
    assert run.stdout == b"".join(b"<%s>" % os.fsencode(word) for word in words)


def test_a_task_starts_clean(muster, sandbox):
    show = "echo $RANK ${TF_CONFIG-none} $MUSTER_PORT; ulimit -Sn; ls /proc/$$/fd; "
    show += "exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    stale = {"RANK": 99, "TF_CONFIG": "{}", "MUSTER_PORT": "tcp://10.0.0.1:7433"}
    outer = "trap '' HUP USR1 PIPE CHLD; ulimit -Sn 200; exec 7</dev/null; exec \"$@\""
    inner = ("muster", "run", "--framework", "torch", "sh", "-c", show)
    run = sandbox.run("bash", "-c", outer, "-", *inner, env=stale)
    masks = [f"Sig{kind}:\t{0:016}" for kind in ("Blk", "Ign")]
    assert run.tasks["worker:0"] == ["0 none tcp://10.0.0.1:7433", "200", "0", "1", "2", *masks]


def test_tf_config_lists_the_ports_that_the_tasks_have(muster):
    task = ("sh", "-c", "echo $MUSTER_TASK_PORT; echo $TF_CONFIG")
    tasks = muster("run", "--role", "chief=1", "--role", "worker=1", *task).tasks
    cluster = {name[:-2]: [f"127.0.0.1:{lines[0]}"] for name, lines in tasks.items()}
    config = {"cluster": cluster, "task": {"type": "worker", "index": 0}}
    assert json.loads(tasks["worker:0"][1]) == config


def test_the_scratch_directory_is_private_and_removed_alone(muster, sandbox, tmp_path):
    kept = sandbox.write("kept/file", "")
    task = 'cd "$MUSTER_SCRATCH"; stat -c %a . "$MUSTER_TICKET"; mkdir -p a/b; ln -s "$0" link; '
    run = muster("run", "sh", "-c", task + "chmod 500 a; pwd", kept.parent)
    *modes, scratch = run.tasks["worker:0"]
    assert modes == ["700", "600"]
    assert not os.path.exists(os.path.dirname(scratch))
    assert kept.exists()


def test_a_low_file_limit_is_raised_or_the_number_needed_is_right(sandbox):
    def run(limit, **options):
        return sandbox.run("sh", "-c", f"ulimit {limit}; muster run -n 40 echo hi", **options)

    assert len(run("-Sn 64").lines) == 40
    needed = run("-n 64", code=125).wait_for(r"takes (\d+) open files")[1]
    assert len(run(f"-n {needed}").lines) == 40


@pytest.mark.parametrize("ranged", [False, True])
def test_twenty_jobs_at_once_share_no_port(muster, sandbox, ranged):
    first = random.randrange(20000, 32000)
    options = ("--port-range", f"{first}-{first + 79}") if ranged else ()
    task = "echo $MUSTER_TASK_PORT; [ $RANK = 1 ] || echo $MASTER_PORT; cat"
    jobs = [
        muster.start("run", "-n", 2, *options, "sh", "-c", task, stdin=subprocess.PIPE)
        for _ in range(20)
    ]
    ports = {int(job.wait_for(r"\] (\d+)$", count)[1]) for job in jobs for count in (1, 2, 3)}
    for job in jobs:
        job.popen.stdin.close()
        job.wait(0)
    assert len(ports) == 60
    assert not ranged or ports <= set(range(first, first + 80))


def test_a_framework_can_bind_over_the_held_ports(muster, sandbox):
    script = sandbox.write("serve.py", SERVE)
    assert len(muster("run", "-n", 2, sys.executable, script, "SO_REUSEADDR").lines) == 3
    assert "already in use" in muster("run", sys.executable, script, code=1).err


def test_released_ports_take_a_plain_bind_in_every_attempt(muster, sandbox):
    task = f"{sys.executable} {sandbox.write('serve.py', SERVE)} && [ $MUSTER_ATTEMPT = 2 ]"
    assert len(muster("run", "--release-port", "--max-restarts", 2, "sh", "-c", task).lines) == 6


@pytest.mark.parametrize("mask", ["4,5", "", "GPU-1a2b, MIG-3c", None])
def test_the_gpu_mask_is_unchanged_unless_asked(muster, sandbox, mask):
    sandbox.write("bin/nvidia-smi", "#!/bin/sh\necho $1 >>asked")
    asked = sandbox.write("asked", "")
    sandbox.activate(sandbox.cwd)
    run = muster("run", "-n", 2, *SHOW_GPUS, env={"CUDA_VISIBLE_DEVICES": mask})
    assert list(run.tasks.values()) == [[f"{'unset' if mask is None else mask}."]] * 2
    # The launch asks nothing. After two seconds the agent asks which GPUs its tasks use.
    assert set(asked.read_text().split()) <= {"--query-compute-apps=gpu_uuid,pid"}


def test_one_task_for_each_visible_gpu_is_not_masked(muster, sandbox):
    fake_gpus(sandbox, 8)
    run = muster("run", "--per-host", "gpu", *SHOW_GPUS, env={"CUDA_VISIBLE_DEVICES": "4,5,-1,6"})
    assert run.lines == ["[worker:0] 4,5,-1,6.", "[worker:1] 4,5,-1,6."]
    none = muster("run", "--per-host", "gpu", "true", env={"CUDA_VISIBLE_DEVICES": ""}, code=125)
    assert "no GPU" in none.err


def test_tasks_get_free_gpus_within_the_mask(muster, sandbox):
    short = fake_gpus(sandbox, 8, busy={5: 4711})[6][:12]
    run = muster(
        "run", "-n", 2, "--gpus", 1, *SHOW_GPUS, env={"CUDA_VISIBLE_DEVICES": f"4,5,{short}"}
    )
    assert run.lines == ["[worker:0] 4.", f"[worker:1] {short}."]


def test_jobs_that_start_at_once_never_share_a_gpu(muster, sandbox):
    fake_gpus(sandbox, 8)
    task = ("sh", "-c", "echo $CUDA_VISIBLE_DEVICES; exec sleep 600")
    jobs = [muster.start("run", "-n", 1, "--gpus", 2, *task) for _ in range(4)]
    masks = [job.wait_for(r"\] (\d,\d)$")[1] for job in jobs]
    assert sorted(",".join(masks).split(",")) == list("01234567")
    assert "gpu" in muster("run", "-n", 1, "--gpus", 1, "true", code=125).err.lower()


def test_cpus_set_affinity_and_threads(muster):
    need(len(os.sched_getaffinity(0)) >= 2, "needs two CPUs")
    show = "import os; print(*os.sched_getaffinity(0), os.environ['OMP_NUM_THREADS'])"
    tasks = muster("run", "-n", 2, "--cpus", 1, sys.executable, "-c", show).tasks
    (first, threads), (second, _) = (lines[0].split() for lines in tasks.values())
    assert first != second
    assert threads == "1"


def test_the_memory_limit_is_on_the_resident_pages_of_the_tree(muster):
    def run(code, program):
        header = "import mmap, os, time; MiB = 1 << 20\n"
        return muster("run", "--memory", "100M", sys.executable, "-c", header + program, code=code)

    # Neither address space nor pages shared by a fork count against it.
    run(0, "m = mmap.mmap(-1, 999 * MiB); a = b'x' * 50 * MiB; os.fork(); os.fork(); time.sleep(1)")
    over = run(137, "os.fork(); n = 60; a = b'x' * n * MiB; time.sleep(600)")
    assert "over its memory limit of 100" in over.err
    assert not muster.status()["verdict"]["culprits"][0]["state"]["exit"]["induced"]


def test_status_counts_shared_pages_once_as_the_limit_does(muster):
    program = (
        "import os, time; n = 60; a = b'x' * (n << 20); os.fork(); os.fork(); print(flush=True)"
    )
    flags = ("--memory", "150M", "--heartbeat-timeout", 10)
    job = muster.start("run", *flags, sys.executable, "-c", program + "; time.sleep(600)")
    job.wait_for(r"^\[worker:0\]", count=4)
    readings = []

    def measured(status):
        readings.append(int(status["tasks"][0]["state"].get("memory", 0)))
        return readings[-1] > 60 << 20

    muster.wait_status(measured)
    assert max(readings) < 150 << 20


def test_a_plain_sigkill_is_not_blamed_on_memory(muster):
    assert "memory" not in muster("run", "sh", "-c", "kill -9 $$", code=137).err


def test_status_has_the_use_of_the_whole_tree(muster):
    burn = "import time\nn = 64; a = b'x' * (n << 20)\nwhile time.process_time() < 60: pass"
    muster.start(
        "run", "--heartbeat-timeout", 10, "sh", "-c", f'{sys.executable} -c "{burn}"; true'
    )

    def measured(status):
        state = status["tasks"][0]["state"] if status["tasks"] else {}
        return int(state.get("memory", 0)) > 64 << 20 and state["cpu_percent"] > 1

    assert muster.wait_status(measured)


def test_a_script_that_picks_a_hidden_gpu_is_told_what_to_do(muster, sandbox):
    fake_gpus(sandbox, 2)
    task = "[ $RANK = 0 ] || { echo CUDA error: invalid device ordinal >&2; exit 1; }"
    assert "--per-host gpu" in muster("run", "-n", 2, "--gpus", 1, "sh", "-c", task, code=1).err
    assert "--gpus" not in muster("run", "-n", 2, "sh", "-c", task, code=1).err


def test_a_step_does_not_inherit_non_blocking_output(muster):
    task = "import os; print(os.get_blocking(1)); os.set_blocking(1, False); exit(1)"
    run = muster("run", "--max-restarts", 1, sys.executable, "-c", task, code=1)
    assert run.lines == ["[worker:0] True"] * 2


@pytest.mark.release_build
def test_a_shortage_of_threads_is_explained(sandbox):
    # Unlike the limit on processes, this binds root too, and counts no other test's.
    script = "ulimit -s 4000000; ulimit -v 2000000; muster join --job j -n 1 true"
    sandbox.run("sh", "-c", "muster ticket > ticket")
    join = sandbox.run("sh", "-c", script, env={"MUSTER_TICKET": "ticket"}, code=125)
    assert join.err.startswith("muster: cannot start a thread")
    assert len(join.err.splitlines()) == 1


def test_a_join_gives_its_stdin_to_rank_0_alone(server):
    assert server("join", "--job", "j", "-n", 2, "--per-host", 2, "cat", input="hi\n").lines == [
        "[worker:0] hi"
    ]


def test_a_join_in_the_background_of_a_terminal_is_not_stopped(server, sandbox):
    shell = sandbox.terminal("bash", "--norc", "-i", env=server.env)
    shell.type("muster join --job j -n 1 -- sh -c 'echo up$RANK; read x; echo got $x' &\n")
    shell.wait_for("up0")
    shell.type("echo shell$((1+1)); fg\n")
    shell.wait_for("shell2")
    shell.type("word\n")
    shell.wait_for("got word")
    assert "Stopped" not in shell.out
    shell.signal(signal.SIGHUP)


def test_a_join_whose_stdout_is_blocked_holds_nothing_up(server, tmp_path):
    size = 30 << 20
    task = f"yes $(printf %099d 0) | head -c {size}; touch printed"
    join = server.join("j", "-n", 1, "sh", "-c", task, stdout=subprocess.PIPE)
    wait_until((tmp_path / "printed").exists, "the task to print")
    server.wait_status(lambda s: s["phase"] == "ENDED", "j")
    with join.popen.stdout as out:
        assert out.read().count(b"0" * 99 + b"\n") == size // 100
    join.wait(0)


def test_output_waits_on_disk_while_the_server_is_away(server, tmp_path):
    count = 3_000_000
    task = f"echo up >&2; until [ -e go ]; do sleep 0.05; done; seq {count}; touch printed"
    join = server.join("j", "-n", 1, "sh", "-c", task, stdout=subprocess.DEVNULL)
    join.wait_for(r"\] up")
    server.kill()
    (tmp_path / "go").touch()
    wait_until((tmp_path / "printed").exists, "the task to print")
    server.up()
    join.wait(0)
    stored = server("logs", "j", "--raw", "--task", "worker:0").stdout
    assert stored == subprocess.check_output(["seq", str(count)])
