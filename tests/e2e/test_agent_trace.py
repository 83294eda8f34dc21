"""With MUSTER_DEBUG, the trace of agent and keeper alone tells what ended a task."""

import os
import re
import signal

from harness import wait_until

DEBUG = {"MUSTER_DEBUG": 1}
SLEEPER = "echo up $$; exec sleep 600"


def trace(process, source):
    """The messages of one source, such as "keeper worker:0", one on each line."""
    return "\n".join(re.findall(rf"^\S+ [IW] {source}\[\d+\] \S+ (.*)$", process.err, re.M))


def start(server, *args, task=SLEEPER):
    join = server.join("j", "-n", 1, *args, "--", "sh", "-c", task, env=DEBUG)
    return join, int(join.wait_for(r"\] up (\d+)")[1])


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.S)


def test_a_signal_is_followed_from_its_sender_to_the_tasks_death(server):
    join, pid = start(server)
    join.signal(signal.SIGHUP)
    join.wait(129)
    assert in_order(
        trace(join, r"agent \S+"),
        "renews the lease",
        f"received SIGHUP from pid {os.getpid()}\n",
        "ordering STOP for worker:0",
    )
    assert in_order(
        trace(join, "keeper worker:0"),
        f"started COMMAND 'sh' as pid {pid}\n",
        f"sending SIGHUP to group {pid} because the agent ordered a stop",
        f"reaped pid {pid}, which was killed by SIGHUP",
    )


def test_a_kill_after_the_grace_is_the_keepers(server):
    join, pid = start(server, "--grace", "100ms", task=f"trap '' TERM; {SLEEPER}")
    join.signal(signal.SIGTERM)
    assert in_order(
        trace(join.wait(143), "keeper worker:0"),
        f"sending SIGKILL to group {pid} because the grace is over",
        f"reaped pid {pid}, which was killed by SIGKILL",
    )


def test_a_kill_from_outside_is_not_the_keepers(server):
    join, pid = start(server)
    os.kill(pid, signal.SIGKILL)
    keeper = trace(join.wait(137), "keeper worker:0")
    assert in_order(keeper, f"reaped pid {pid}, which was killed by SIGKILL", "another process")
    assert "sending" not in keeper


def test_a_keeper_says_that_its_agent_is_gone(server):
    join, pid = start(server)
    join.signal(signal.SIGKILL)
    join.wait_for(f"sending SIGTERM to group {pid} because the agent is gone")
    join.wait_for("exiting because the agent is gone")


def test_a_new_keeper_traces_too_and_no_task_sees_the_trace(server):
    task = (
        "[ $MUSTER_ATTEMPT = 1 ] || { kill -9 $PPID; sleep 600; }; "
        "echo $(cat /proc/$PPID/comm) $(tr '\\0' ' ' < /proc/$PPID/cmdline); ls /proc/$$/fd"
    )
    join = server.join("j", "-n", 1, "--max-restarts", 1, "--", "sh", "-c", task, env=DEBUG).wait()
    assert join.tasks == {"worker:0": ["task-keeper task-keeper", "0", "1", "2"]}
    keeper = join.wait_for(r"started a new keeper for slot 0 as pid (\d+)")[1]
    join.wait_for(rf"keeper worker:0\[{keeper}\] \S+ started COMMAND")
    assert "keeper worker:0" not in server("logs", "j").err


def test_a_reader_that_never_reads_does_not_hold_a_stopped_agent(server, sandbox):
    os.mkfifo(fifo := sandbox.root / "fifo")

    def trace_of_a_stop(job):
        reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
        script = f"exec muster join --job {job} -n 1 sh -c 'seq 200000; exec sleep 600' > {fifo}"
        join = sandbox.start("sh", "-c", script, env=server.env | DEBUG)
        join.wait_for("worker:0 is RUNNING")
        wait_until(lambda: "200000" in server("logs", job).out, "all of the output")
        join.signal(signal.SIGTERM)
        agent = trace(join.wait(143), r"agent \S+")
        os.close(reader)
        assert "finished with status 143" in agent
        return agent

    # A blocked thread is stuck each time. One that is only held up for 500 ms is called so too.
    assert any("stuck" not in trace_of_a_stop(f"j{number}") for number in range(5))
