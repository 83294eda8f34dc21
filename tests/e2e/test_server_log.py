"""What a server says about a job's course: on its stderr, and in the job's events file."""

import json
import re
import signal
import subprocess

import pytest

from harness import wait_until
from harness.delays import SHORT_TIMEOUT
from harness.raw import Raw

QUICK_LOSS = (
    "--heartbeat-timeout",
    SHORT_TIMEOUT,
    "--reconnect-window",
    SHORT_TIMEOUT,
    "--grace",
    0,
)


def stored(directory):
    """The whole lines of the events file of the one job in a state directory."""
    texts = [path.read_text() for path in directory.glob("jobs/*/events")]
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def told(server, pattern, kind):
    """Waits for the same words on stderr and in the file, and returns the event's fields."""
    words = server.process.wait_for(rf"^\S+ I server\[\d+\] \S+ job \w+: (.*{pattern}.*)$")[1]
    line = wait_until(
        lambda: next((line for line in stored(server.directory) if line["text"] == words), None),
        words,
    )
    assert line["version"] == 1
    return line["event"][kind]


def start_unheard(muster):
    """A server whose stderr is a pipe that nobody reads yet."""
    server = muster.serve(up=False)
    server.process = server.owner.start("serve", "--listen", server.address, stderr=subprocess.PIPE)
    wait_until(server.ticket.exists, "the ticket")
    return server


def create_wordy_jobs(server, api):
    """Makes the server log more than a pipe and its own queue hold. Returns the jobs' number."""
    raw = Raw(api, server.ticket)
    shape = {"roles": [{"name": f"{'r' * 28}{n}", "count": 1} for n in range(60)]}
    calls = [
        raw.start("CreateJob", id=f"{n:012x}", launcher_id="l", name=f"j{n}", shape=shape)
        for n in range(700)
    ]
    for call in calls:
        call.result()
    return len(calls)


@pytest.mark.parametrize(
    ("blow", "why", "cause"),
    [(signal.SIGSTOP, "is open, but", "SILENT"), (signal.SIGKILL, "closed, and", "DISCONNECTED")],
)
def test_it_tells_why_a_host_was_lost(server, sandbox, blow, why, cause):
    server.join("j", "-n", 1, *QUICK_LOSS, "--", "sh", "-c", "echo up; sleep 999").wait_for("up$")
    pid = told(server, "registered", "agent_registered")["pid"]
    [agent] = [proc for proc in sandbox.processes() if proc.pid == pid]
    agent.kill(blow)
    words = rf"lost host \S+: its control stream {why} .*time-out {SHORT_TIMEOUT}s"
    lost = told(server, words, "host_lost")
    assert (lost["cause"], lost["timeout_s"]) == (cause, SHORT_TIMEOUT)
    if blow == signal.SIGSTOP:
        agent.kill(signal.SIGCONT)


def test_it_tells_why_a_job_still_gathers(server):
    server.join("j", "-n", 2, "--task", "worker:0", "--", "true")
    gathering = told(server, "still gathering: .*worker:1", "still_gathering")
    assert "worker:1" in gathering["waiting_for"]


def test_it_tells_which_signal_ended_a_task(server):
    server.join("j", "-n", 1, "--", "sh", "-c", "kill -USR1 $$").wait(128 + signal.SIGUSR1)
    exited = told(server, r"worker:0 on \S+ died of SIGUSR1", "tasks_exited")
    assert (exited["exit"]["signal"], exited["exit"]["induced"]) == (signal.SIGUSR1, False)


def test_an_embedded_server_stores_events_and_logs_them_only_on_request(muster):
    command = ("run", "-n", 1, "--", "sh", "-c", "kill -USR1 $$")
    assert "created job" not in muster(*command, code=128 + signal.SIGUSR1).err
    lines = stored(muster.state_dir)
    assert "job_created" in lines[0]["event"]
    assert any("died of SIGUSR1" in line["text"] for line in lines)
    assert any("job_ended" in line["event"] for line in lines)
    muster("rm", lines[0]["event"]["job_id"])
    assert not list((muster.state_dir / "jobs").iterdir())
    traced = muster(*command, env={"MUSTER_DEBUG": 1}, code=128 + signal.SIGUSR1)
    assert re.search(r" job \w+: attempt 0: worker:0 on \S+ died of SIGUSR1", traced.err)


def test_a_restart_is_logged_and_goes_on_after_a_torn_line(server, api):
    job = Raw(api, server.ticket).register("j").job_id
    told(server, "placed 1 task", "placed")
    server.kill()
    with (server.directory / "jobs" / job / "events").open("a") as file:
        file.write('{"version":1,"te')
    server.up()
    server.process.wait_for("recovered 1 live job")
    told(server, "restored", "job_restored")
    assert "job_created" in stored(server.directory)[0]["event"]
    server.process.signal(signal.SIGTERM)
    assert re.search(r"stopping on SIGTERM\n.*server has stopped\n", server.process.wait(0).err)


def test_a_job_runs_although_its_events_cannot_be_written(server):
    job = server.join("j", "-n", 1, "--", "muster", "wait", "go")
    told(server, "placed 1 task", "placed")
    [path] = server.directory.glob("jobs/*/events")
    # As on a full disk, every write then fails.
    link = path.with_name("link")
    link.symlink_to("missing/events")
    link.replace(path)
    server("broadcast", "--job", "j", "go")
    job.wait(0)
    server.process.wait_for(r" W server.*events are not being stored in \S+/events")


def test_refusals_are_logged_sparingly_and_without_the_secret(server, api):
    raw = Raw(api, server.ticket)
    raw.secret = "5ec2e7" * 10 + "abcd"
    for _ in range(40):
        assert raw.code("/muster.v1.Muster/ListJobs", b"") == "UNAUTHENTICATED"
    server.process.signal(signal.SIGTERM)
    log = server.process.wait(0).err
    assert 10 <= log.count("refused '/muster.v1.Muster/ListJobs' from 127.0.0.1: ") < 40
    assert "no more refusals are logged" in log
    assert "5ec2e7" not in log


def test_a_blocked_stderr_stalls_no_call_and_the_dropped_lines_are_counted(muster, api):
    server = start_unheard(muster)
    count = create_wordy_jobs(server, api)
    server.process.collect("err", server.process.popen.stderr)
    dropped = int(server.process.wait_for(r"muster: dropped (\d+) lines")[1])
    shown = server.process.err.count("created job")
    assert shown < count <= shown + dropped
    server.join("later", "-n", 1, "--", "true").wait(0)
    server.process.wait_for("created job later")


@pytest.mark.parametrize("closed", [False, True])
def test_a_blocked_or_closed_stderr_keeps_no_server_from_stopping(muster, api, closed):
    server = start_unheard(muster)
    with server.process.popen.stderr as pipe:
        if closed:
            pipe.close()
        create_wordy_jobs(server, api)
        server.process.signal(signal.SIGTERM)
        server.process.wait(0)


def test_in_the_background_it_is_not_suspended_by_stty_tostop(sandbox):
    shell = sandbox.terminal("bash", "--norc", "-i")
    shell.type("stty tostop; muster serve --listen 127.0.0.1:0 &\n")
    shell.wait_for("serving at")
    shell.type("muster join --job j -n 1 true; kill %1; wait %1; exit\n")
    shell.wait(0).wait_for("the job succeeded")
