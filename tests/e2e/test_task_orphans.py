"""Nothing that a task started outlives it, whatever is killed."""

import contextlib
import os
import signal
import sys
from pathlib import Path

from harness import need, procfs, wait_until
from harness.delays import without_delay_notices

DETACHED = "setsid sleep 600 & echo up; wait"


def named(sandbox, name):
    return [proc for proc in sandbox.processes() if proc.name == name]


def test_a_detached_child_ends_with_its_task_and_another_job_goes_on(muster, sandbox):
    other = muster.start("run", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(other.wait_for(r"\] (\d+)$")[1])
    wait_until(lambda: named(sandbox, "sleep"))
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
    run.wait_for(r"\] up")
    run.signal(signal.SIGTERM)
    assert "saved after 1" in run.wait(143).out


def test_killing_all_that_is_called_muster_leaves_no_orphan(muster, sandbox, tmp_path):
    # More than a pipe holds: with the agent gone, the keeper has to take it.
    finalizer = (
        'head -c 1000000 /dev/zero && test -r "$MUSTER_TICKET" && echo $MUSTER_RESULT >> ended'
    )
    run = muster.start("run", "-n", 3, "--finalizer", finalizer, "sh", "-c", DETACHED)
    run.wait_for(r"\] up", count=3)
    doomed = [p for p in sandbox.processes() if "muster" in " ".join((p.name, *p.argv))]
    procfs.kill_together(doomed)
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
    (sleeper,) = wait_until(lambda: named(sandbox, "sleep"))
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
    early.wait_for(r"\] up", count=3)

    def keepers():
        return [proc for proc in named(sandbox, "task-keeper") if proc.pid not in others]

    wait_until(lambda: len(keepers()) == 1, "all but one of its keepers to leave")
    assert list(scratch.iterdir())
    early.kill()
    wait_until(lambda: not list(scratch.iterdir()), "the scratch directory to go")


# A wrapper's child, and a daemon that has dropped its variables. The keeper is paused before the
# daemon starts, so it never sees that one's process group.
ESCAPING = """
    sleep 600 &
    echo "keeper $PPID"
    until [ -e escape ]; do sleep 0.05; done
    setsid env -i HARNESS_SANDBOX="$HARNESS_SANDBOX" tail -f /dev/null >/dev/null 2>&1 &
    wait
"""


def count_lifelines(keeper):
    """Each is a pipe whose two ends send a signal to one process group."""
    # The keeper opens and closes other files meanwhile.
    with contextlib.suppress(FileNotFoundError):
        ends = [path.read_text() for path in Path(f"/proc/{keeper}/fdinfo").iterdir()]
        return sum(int(text.split()[3], 8) & os.O_ASYNC != 0 for text in ends) / 2
    return 0


def escape_and_kill_agent_and_keeper(front, sandbox):
    pid = int(front.wait_for(r"keeper (\d+)")[1])
    wait_until(lambda: count_lifelines(pid) >= 1, "a lifeline to the task's group")
    keeper = next(proc for proc in sandbox.processes() if proc.pid == pid)
    keeper.kill(signal.SIGSTOP)
    sandbox.write("escape", "")
    wait_until(lambda: named(sandbox, "tail"), "the daemon")
    procfs.kill_together([proc for proc in sandbox.processes() if proc.pid in (pid, keeper.parent)])


def test_the_kernel_kills_the_groups_that_a_dead_keeper_had_seen(server, sandbox):
    task = "sleep 600 & setsid sleep 600 & echo keeper $PPID; wait"
    join = server.join("j", "-n", 1, "--", "sh", "-c", task)
    keeper = int(join.wait_for(r"keeper (\d+)")[1])
    wait_until(lambda: count_lifelines(keeper) == 2, "a lifeline to each of two groups")
    wait_until(lambda: len(named(sandbox, "sleep")) == 2, "both children")
    procfs.kill_together([proc for proc in sandbox.processes() if proc.pid in (keeper, join.pid)])
    wait_until(lambda: not named(sandbox, "sleep"), "both children to die")


def test_the_launcher_clears_what_a_dead_agent_and_keeper_have_left(muster, sandbox):
    run = muster.start("run", "--grace", "1s", "sh", "-c", ESCAPING)
    escape_and_kill_agent_and_keeper(run, sandbox)
    assert "its agent was killed" in run.wait(125).err
    assert not named(sandbox, "tail") + named(sandbox, "sleep")


def test_the_next_agent_clears_its_own_jobs_leftovers_and_no_others(server, muster, sandbox):
    name = f"job-{os.urandom(4).hex()}"
    task = ("-n", 1, "--", "sh", "-c")
    namesake = muster.serve().join(name, *task, "echo up; exec sleep 600")
    namesake.wait_for(r"\] up")
    wait_until(lambda: named(sandbox, "sleep"))
    escape_and_kill_agent_and_keeper(server.join(name, *task, ESCAPING), sandbox)
    wait_until(lambda: len(named(sandbox, "sleep")) == 1, "the wrapper's child to die")

    server.join("another", *task, "true").wait(0)
    assert named(sandbox, "tail")
    server.join(name, *task, "true")
    wait_until(lambda: not named(sandbox, "tail"), "the daemon to die")
    assert named(sandbox, "sleep")
    assert namesake.code is None


def test_a_paused_keeper_whose_agent_is_killed_still_stops_its_task(muster, sandbox):
    task = "echo keeper $PPID; exec sleep 600"
    run = muster.start("run", "--finalizer", "touch finalized", "sh", "-c", task)
    pid = int(run.wait_for(r"keeper (\d+)")[1])
    procs = {proc.pid: proc for proc in sandbox.processes()}
    procs[pid].kill(signal.SIGSTOP)
    procs[procs[pid].parent].kill()
    run.wait(125)
    assert (sandbox.cwd / "finalized").exists()


def test_a_task_is_spared_by_an_agent_that_cannot_inspect_its_keeper(server, muster, sandbox):
    need(os.geteuid() == 0, "needs root, to change the group")
    name = f"job-{os.urandom(4).hex()}"
    # As after `sg`, the limits of a process can be read from its own group alone.
    regroup = ("setpriv", "--regid=65534", "--clear-groups", "--bounding-set=-sys_resource")
    task = "echo up; until [ -e over ]; do sleep 0.05; done"
    live = muster.serve().join(name, "-n", 1, "--", *regroup, "sh", "-c", task)
    live.wait_for(r"\] up")
    sandbox.run(*regroup, muster.binary, "join", "--job", name, "-n", 1, "true", env=server.env)
    sandbox.write("over", "")
    live.wait(0)


def test_clearing_a_job_spares_the_job_around_it_and_other_limits_on_locks(muster, sandbox):
    sandbox.write("escaping.sh", ESCAPING)
    bystander = sandbox.start("bash", "-c", "ulimit -Sx 100 && echo set && exec sleep 600")
    bystander.wait_for("set")
    outer = """
        setsid sleep 600 & daemon=$!
        muster run --grace 1s sh escaping.sh
        echo "inner $?"
        kill $daemon
    """
    run = muster.start("run", "sh", "-c", outer)
    escape_and_kill_agent_and_keeper(run, sandbox)
    assert "inner 125" in run.wait(0).out
    assert bystander.code is None
    bystander.kill()


def test_a_job_runs_under_a_hard_limit_on_locks(sandbox):
    run = sandbox.run("bash", "-c", "ulimit -x 100 && muster run bash -c 'ulimit -x'")
    assert (run.out, without_delay_notices(run.err)) == ("[worker:0] 100\n", "")
