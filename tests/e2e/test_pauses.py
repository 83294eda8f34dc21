"""Pauses of a server or of a whole job, and servers that no longer have their job."""

import re
import signal
import time

import pytest

from harness import wait_until
from harness.delays import SHORT_TIMEOUT, suspend
from harness.procfs import is_stopped

PRINTER = "echo up; until [ -e over ]; do echo step; sleep 0.1; done"
# In seconds. A host is lost a little after its time-out, and this outlasts that too.
LONG_PAUSE = SHORT_TIMEOUT + 3
# The options of an agent that has a witness, and of that witness.
WITNESSED = ("-n", 1, "--max-restarts", 1, "--heartbeat-timeout", SHORT_TIMEOUT)


def pause(processes, seconds):
    for proc in processes:
        proc.kill(signal.SIGSTOP)
    time.sleep(seconds)
    for proc in processes:
        proc.kill(signal.SIGCONT)


def await_witness(server, host):
    """Returns when the server knows that `host`, a join under MUSTER_DEBUG, has a witness."""
    host.wait_for("the witnesses have answered")
    answered_at = server.status()["now_at"]
    server.wait_status(lambda status: status["hosts"][0]["last_heard_at"] > answered_at + 0.5)


@pytest.mark.parametrize("standing", [False, True], ids=["embedded", "standing"])
def test_a_whole_job_is_paused_for_longer_than_every_timeout(muster, sandbox, standing):
    ticket = ("--ticket", muster.serve().ticket) if standing else ()
    timeouts = ("--heartbeat-timeout", "--reconnect-window", "--stall-timeout")
    limits = ("--grace", 1, *(f"{option}={SHORT_TIMEOUT}" for option in timeouts))
    run = muster.start("run", *ticket, "-n", 2, *limits, "sh", "-c", PRINTER)
    run.wait_for(r"\] up", 2)
    pause(sandbox.processes(), LONG_PAUSE)
    run.wait_for(r"\] step", run.out.count("] step") + 20)
    sandbox.write("over", "")
    run.wait()


def test_a_pause_does_not_count_as_time_spent_waiting_at_a_barrier(muster, sandbox):
    task = f'if [ $RANK = 0 ]; then {PRINTER}; fi; echo waiting; "$MUSTER_BIN" barrier b'
    hang_timeout = 2 * SHORT_TIMEOUT
    limits = ("--heartbeat-timeout", SHORT_TIMEOUT, "--hang-timeout", hang_timeout)
    run = muster.start("run", "-n", 2, *limits, "sh", "-c", task)
    run.wait_for(r"\] waiting")
    run.wait_for(r"\] step", 8)
    pause(sandbox.processes(), hang_timeout + 1)
    run.wait_for(r"\] step", run.out.count("] step") + 8)
    sandbox.write("over", "")
    # On a busy machine the wait itself can be long enough for a notice.
    assert all(int(s) < hang_timeout for s in re.findall(r"no progress for (\d+)s", run.wait().err))


@pytest.mark.parametrize("fault", ["paused", "killed"])
def test_a_server_that_is_away_is_not_taken_for_a_stall(server, sandbox, fault):
    join = server.join("j", "-n", 1, "--stall-timeout", SHORT_TIMEOUT, "sh", "-c", PRINTER)
    join.wait_for(r"\] up")
    if fault == "paused":
        pause([proc for proc in sandbox.processes() if proc.pid == server.process.pid], LONG_PAUSE)
    else:
        server.kill()
        time.sleep(LONG_PAUSE)
        server.up()
    back_at = server.status()["now_at"]
    server.wait_status(lambda status: status["now_at"] > back_at + SHORT_TIMEOUT + 1)
    sandbox.write("over", "")
    join.wait()


def test_a_host_that_wakes_after_a_takeover_saves_no_checkpoint(server, sandbox):
    task = f"trap 'touch stopped.$MUSTER_ATTEMPT; exit' TERM; echo pid $$; {PRINTER}"
    options = (*WITNESSED, "--reconnect-window", "1h")
    first = server.join("j", *options, "sh", "-c", task, env={"MUSTER_DEBUG": 1})
    pid = int(first.wait_for(r"\] pid (\d+)")[1])
    host = [proc for proc in sandbox.processes() if first.pid in (proc.pid, proc.parent)]
    (stale,) = (proc for proc in sandbox.processes() if proc.pid == pid)
    spare = server.join("j", *options, "sh", "-c", task)
    await_witness(server, first)
    for proc in (*host, stale):
        proc.kill(signal.SIGSTOP)
    spare.wait_for(r"\] up")
    for proc in (*host, stale):
        proc.kill(signal.SIGCONT)
    wait_until(lambda: stale not in sandbox.processes(), "the stale task to be killed")
    sandbox.write("over", "")
    spare.wait()
    first.wait()
    assert not (sandbox.cwd / "stopped.0").exists()


@pytest.mark.parametrize("ending", ["renewal", "window", "signal", "agent's death"])
def test_a_frozen_task_is_thawed_or_else_killed_with_no_stop_signal(server, sandbox, ending):
    task = """
        trap 'touch stopped; exit' TERM
        setsid sleep 1000 & apart=$!
        sleep 1000 & paused=$!
        kill -STOP $paused
        echo "pids $$ $apart $paused"
        wait $apart
    """
    window = 2 * SHORT_TIMEOUT if ending == "window" else "1h"
    options = (*WITNESSED, "--grace", SHORT_TIMEOUT, "--reconnect-window", window)
    options += ("--finalizer", "touch finalized", "sh", "-c", task)
    host = server.join("j", *options, env={"MUSTER_DEBUG": 1})
    shell, apart, paused = pids = [int(word) for word in host.wait_for(r"\] pids (.*)")[1].split()]
    witness = server.join("j", *options)
    await_witness(server, host)
    server.kill()
    witness.signal(signal.SIGKILL)
    wait_until(lambda: is_stopped(shell) and is_stopped(apart), "the whole tree to freeze")

    if ending == "renewal":
        server.up()
        wait_until(lambda: not is_stopped(shell) and not is_stopped(apart), "the tree to thaw")
        assert is_stopped(paused)
        server("stop", "j")
    elif ending != "window":
        host.signal(signal.SIGTERM if ending == "signal" else signal.SIGKILL)
    wait_until(lambda: (sandbox.cwd / "finalized").exists(), "the finalizer")
    wait_until(lambda: host.popen.poll() is not None, "the agent's exit")
    assert not {proc.pid for proc in sandbox.processes()} & set(pids)
    assert (sandbox.cwd / "stopped").exists() == (ending == "renewal")


@pytest.mark.parametrize("fault", ["removed", "database moved"])
def test_an_agent_whose_job_is_gone_is_refused_and_stops_its_tasks(server, sandbox, fault):
    options = ("--heartbeat-timeout", SHORT_TIMEOUT, "--finalizer", "touch finalized")
    join = server.join("j", "-n", 1, *options, "sh", "-c", PRINTER)
    join.wait_for(r"\] up")
    suspend(join.pid)
    if fault == "removed":
        server.wait_status(lambda status: status["phase"] == "ENDED")
        server("rm", "j")
    server.kill()
    if fault == "database moved":
        for file in server.directory.glob("state.db*"):
            file.unlink()
    server.up()
    join.signal(signal.SIGCONT)
    # The old server's verdict may have reached the agent's socket.
    expected = "no longer has job j" + ("|lost host" if fault == "removed" else "")
    assert re.search(expected, join.wait(125).err)
    assert (sandbox.cwd / "finalized").exists()
    assert not server.jobs()


def test_a_ticket_for_an_id_starts_no_job_once_that_is_removed(server, sandbox):
    server.join("j", "-n", 1, "true").wait()
    job = server.status()["id"]
    server("ticket", "--job", job, "-o", "narrow")
    server("rm", job)
    holder = server.with_env(MUSTER_TICKET="narrow")
    for command in (("join", "--job", job), ("run", "--ticket", "narrow", "--name", job)):
        assert "starts none" in holder(*command, "-n", 1, "touch", "ran", code=125).err
    assert not (sandbox.cwd / "ran").exists()
    assert not server.jobs()


def test_status_says_what_is_unknown_after_the_server_was_killed(server, sandbox):
    join = server.join("j", "-n", 2, "--per-host", 2, "sh", "-c", PRINTER)
    join.wait_for(r"\] up", 2)
    (stored,) = wait_until(lambda: list(server.directory.glob("jobs/*/status")))
    wait_until(lambda: b"muster-tasks 1 0 " not in stored.read_bytes(), "a status with tasks")
    server.kill()
    shown = server.owner("status").out
    assert "2 unknown" in shown
    assert re.search(r"last stored this status \S+ ago", shown)
    assert "running" not in shown.replace("keep running for up to --reconnect-window", "")


def test_a_command_that_is_paused_while_it_connects_still_reaches_the_server(server, sandbox):
    suspend(server.process.pid)
    jobs = server.start("jobs")
    connections = ("ss", "-Htn", "state", "established", "dport", f"= {server.port}")
    wait_until(lambda: sandbox.run(*connections).out, "the command to connect")
    # This is longer than a command waits for a server.
    pause([proc for proc in sandbox.processes() if proc.pid == jobs.pid], 11)
    server.process.signal(signal.SIGCONT)
    jobs.wait()
