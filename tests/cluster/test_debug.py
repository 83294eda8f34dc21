"""MUSTER_DEBUG=1 traces a launch on every host, and the lines reach the launcher's stderr."""

import re
import signal

import pytest

from harness import wait_until
from harness.delays import without_delay_notices

DEBUG = {"MUSTER_DEBUG": "1"}
SLEEPER = ("sh", "-c", "echo up; exec sleep 999")


def traced(source, text):
    """A pattern for a whole line of diagnostics."""
    return rf"^\d{{4}}-\S+Z [IW] {source}\[\d+\] \S+: {text}"


@pytest.mark.parametrize("tunnel", [False, True], ids=["direct", "tunnel"])
def test_a_remote_agents_lines_reach_the_launcher_while_the_job_runs(cluster, muster, tunnel):
    if tunnel:
        cluster.head.block_inbound()
    job = muster.start("run", "-H", "n1,n2", *SLEEPER, env=DEBUG)
    route = "through a tunnel" if tunnel else f"direct, to {cluster.head.address}:"
    for host in ("n1", "n2"):
        job.wait_for(traced("supervisor", f"{host}: logging in, try 1: ssh .* {host} "))
        job.wait_for(traced(f"agent {host}", f"route: {route}"))
    job.wait_for(r"\] up", count=2)
    job.signal(signal.SIGTERM)
    job.wait(143).wait_for(traced("run", "received SIGTERM: stop with SIGTERM"))
    job.wait_for(traced("agent n2", "the agent has ended"))
    assert job.lines == ["[worker:0] up", "[worker:1] up"]


@pytest.mark.parametrize("value", [None, ""], ids=["unset", "empty"])
def test_nothing_is_traced_without_the_variable(cluster, muster, value):
    job = muster("run", "-H", "head,n1", "true", env={"MUSTER_DEBUG": value})
    assert without_delay_notices(job.err) == ""


def test_no_secret_is_traced(cluster, muster):
    options = ("-H", "head,n1", "--ssh-command", "ssh -o SetEnv=PASSWORD=hunter2")
    task = ("sh", "-c", "cut -d ' ' -f 3 $MUSTER_TICKET")
    job = muster("run", *options, *task, env={**DEBUG, "TOKEN": "hunter2"})
    job.wait_for(traced("supervisor", "n1: logging in"))
    for secret in ("hunter2", *job.tasks["worker:0"], *job.tasks["worker:1"]):
        assert secret not in job.err


def test_a_refused_login_is_traced_with_its_retries(cluster, muster):
    cluster["n1"].stop_sshd()
    job = muster("run", "-H", "n1", "true", env=DEBUG, code=125)
    job.wait_for(traced("supervisor", "n1: trying again in .*Connection refused"), count=2)
    job.wait_for("^muster: .*the job failed.*n1.*Connection refused")


def test_the_trace_is_not_taken_for_the_reason_of_a_lost_connection(cluster, muster):
    cluster.head.block_inbound()
    job = muster.start("run", "-H", "n1", *SLEEPER, env=DEBUG)
    job.wait_for(r"\] up")
    job.wait_for(traced("agent n1", "route: "))
    (ssh,) = [proc for proc in cluster.head.processes() if proc.name == "ssh"]
    ssh.kill()
    job.wait(125).wait_for("^muster: .*connection was lost: the remote shell was killed by SIGKILL")
    wait_until(lambda: not cluster.processes())


def test_a_detached_job_traces_to_a_file_and_lets_go_of_stderr(cluster, muster, tmp_path):
    job = muster("run", "-H", "n1", "--detach", *SLEEPER, env=DEBUG)
    trace = tmp_path / job.wait_for(r"diagnostics go to (\S+)")[1]
    muster("stop", job.out.strip())
    wait_until(lambda: not cluster.processes())
    assert re.search(traced("agent n1", "the agent has ended"), trace.read_text(), re.M)
