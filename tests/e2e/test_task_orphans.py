"""Nothing that a task started outlives it, whatever is killed."""

import signal
import sys

from harness import need, wait_until

DETACHED = "setsid sleep 600 & echo up; wait"


def named(sandbox, name):
    return [proc for proc in sandbox.processes() if proc.name == name]


def test_a_detached_child_ends_with_its_task_and_another_job_goes_on(muster, sandbox):
    other = muster.start("run", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(other.wait_for(r"\] (\d+)$")[1])
    muster("run", "-n", 2, "sh", "-c", "setsid sleep 600 & kill -9 $$", code=137)
    assert [proc.pid for proc in named(sandbox, "sleep")] == [pid]
    assert other.code is None


def test_a_tree_that_ignores_sigterm_and_keeps_forking_is_killed(muster, sandbox):
    # Each process starts the next in a new session and exits, for a minute at most.
    hopper = sandbox.write(
        "hop.py",
        """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            end = time.time() + 60
            while time.time() < end and os.fork() == 0:
                os.setsid()
                time.sleep(0.002)
            os._exit(0)
        """,
    )
    run = muster("run", "--grace", "200ms", sys.executable, hopper)
    assert "outlived" not in run.err
    assert not [proc for proc in sandbox.processes() if str(hopper) in proc.argv[1:2]]


def test_a_child_keeps_its_grace_when_the_shell_around_it_dies(muster, sandbox, tmp_path):
    saver = sandbox.write(
        "save.py",
        """
        import signal, time
        got = []
        signal.signal(signal.SIGTERM, lambda *_: got.append(1))
        print("up")
        while not got:
            time.sleep(0.01)
        time.sleep(0.5)
        print("saved after", len(got))
        """,
    )
    run = muster.start("run", "sh", "-c", f"{sys.executable} {saver}; true")
    run.wait_for("up")
    run.signal(signal.SIGTERM)
    assert "saved after 1" in run.wait(143).out


def test_killing_all_that_is_called_muster_leaves_no_orphan(muster, sandbox, tmp_path):
    # More than a pipe holds: with the agent gone, the keeper has to take it.
    finalizer = (
        'head -c 1000000 /dev/zero && test -r "$MUSTER_TICKET" && echo $MUSTER_RESULT >> ended'
    )
    run = muster.start("run", "-n", 3, "--finalizer", finalizer, "sh", "-c", DETACHED)
    run.wait_for("up", count=3)
    doomed = [p for p in sandbox.processes() if "muster" in " ".join((p.name, *p.argv))]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for proc in doomed:
            proc.kill(number)
    wait_until(lambda: not sandbox.processes(), "the keepers to finish")
    assert (tmp_path / "ended").read_text().split() == ["stopped"] * 3
    assert not list((sandbox.root / "tmp").glob("muster-??????"))


def test_a_killed_keeper_costs_its_own_tree_and_no_other(muster, sandbox):
    roles = ("--role", "worker=1", "--role", "board=1:sidecar", "--finalizer", "true")
    task = "setsid sleep 600 & echo up $PPID $!; until [ -e over ]; do sleep 0.05; done"
    run = muster.start("run", *roles, "sh", "-c", task)
    keeper, child = map(int, run.wait_for(r"board:0\] up (\d+) (\d+)").groups())
    bystander = int(run.wait_for(r"worker:0\] up \d+ (\d+)")[1])
    next(proc for proc in sandbox.processes() if proc.pid == keeper).kill()
    muster.wait_status(lambda s: s["tasks"][1]["state"]["phase"] == "ENDED")
    alive = {proc.pid for proc in sandbox.processes()}
    assert bystander in alive
    assert child not in alive
    sandbox.write("over", "")
    assert "its keeper was killed" in run.wait(code=None).err
    assert "did not run" in muster.status()["tasks"][1]["state"]["finalizer"]["detail"]


def test_a_slot_serves_the_next_attempt_after_its_keeper_was_killed(muster):
    task = "[ $MUSTER_ATTEMPT = 1 ] && echo again || { kill -9 $PPID; sleep 600; }"
    assert muster("run", "--max-restarts", 1, "sh", "-c", task).lines == ["[worker:0] again"]


def test_a_child_that_came_with_the_agent_is_not_taken_for_an_orphan(server, sandbox):
    script = (
        'sleep 600 >&- 2>&- & exec muster join --job j -n 1 -- sh -c "kill -9 \\$PPID; sleep 9"'
    )
    sandbox.run("sh", "-c", script, env=server.env, code=125)
    (sleeper,) = named(sandbox, "sleep")
    sleeper.kill()


def test_a_process_that_cannot_be_killed_is_named_and_left(muster, sandbox):
    # Until its tracer has waited for it, a killed process cannot be reaped by its parent.
    tracer = (
        "import ctypes, sys, time; print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"
    )
    task = "sleep 600 & echo up $!; until [ -e over ]; do sleep 0.05; done"
    run = muster.start("run", "--grace", 0, "--finalizer", "echo tidied", "sh", "-c", task)
    pid = run.wait_for(r"up (\d+)")[1]
    seized = sandbox.start(sys.executable, "-uc", f"{tracer}; time.sleep(600)", pid)
    need(seized.wait_for(r"-?\d+")[0] == "0", "needs leave to trace a process")
    sandbox.write("over", "")
    assert f"pid {pid} (sleep, state Z) outlived SIGKILL" in run.wait(0).err
    assert "tidied" in run.out


def test_scratch_goes_when_an_idle_agent_is_killed(server, sandbox, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    server.join("j", "-n", 4, "--task", "worker:3", "--", "sleep", 600)
    wait_until(lambda: named(sandbox, "task-keeper"), "the first agent's keeper")
    others = {proc.pid for proc in sandbox.processes()}
    tasks = [word for index in range(3) for word in ("--task", f"worker:{index}")]
    early = server.with_env(TMPDIR=scratch).join("j", "-n", 4, *tasks, "--", "echo", "up")
    early.wait_for("up", count=3)

    def keepers():
        return [proc for proc in named(sandbox, "task-keeper") if proc.pid not in others]

    wait_until(lambda: len(keepers()) == 1, "all but one of its keepers to leave")
    assert list(scratch.iterdir())
    early.kill()
    wait_until(lambda: not list(scratch.iterdir()), "the scratch directory to go")
