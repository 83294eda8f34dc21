"""Pairs of faults on ssh hosts, whose right outcome is exact."""

import signal

from harness import procfs, wait_until


def test_ctrl_c_reaches_other_hosts_while_the_standing_server_is_down(cluster, muster, sandbox):
    server = muster.serve()
    options = ("--ticket", server.ticket, "-H", "n1,localhost", "--finalizer", "touch ended.$RANK")
    run = muster.start("run", *options, "sh", "-c", "echo up; exec sleep 600")
    run.wait_for(r"\] up", 2)
    server.kill()
    run.signal(signal.SIGINT)
    run.wait(130)
    assert len(list(sandbox.cwd.glob("ended.*"))) == 2
    wait_until(lambda: not cluster.processes(), "no orphan")


def test_nothing_of_a_dead_agent_and_keeper_meets_the_next_attempt(cluster, muster, sandbox):
    # The keeper is paused before the daemon starts, so only the session can find that.
    task = """
        [ $MUSTER_ATTEMPT = 1 ] && exec flock --nonblock lock echo alone
        exec 9>lock
        flock 9
        sleep 600 &
        kill -STOP $PPID
        setsid env -i tail -f /dev/null >/dev/null 2>&1 &
        wait
    """
    run = muster.start("run", "-H", "n1,n2", "--spares", 1, "--grace", "1s", "sh", "-c", task)
    n1 = cluster["n1"]
    wait_until(lambda: "tail" in [proc.name for proc in n1.processes()], "the daemon")
    procfs.kill_together([p for p in n1.processes() if p.name in ("muster-agent", "task-keeper")])
    assert run.wait().tasks == {"worker:0": ["alone"]}
