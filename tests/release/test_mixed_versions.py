"""A release and this checkout work with each other. tools/test-release.sh runs these."""

import os
import re
from pathlib import Path

import pytest

from harness import REPOSITORY, Muster

PROGRAM = """
    import muster
    client = muster.Client()
    client.add("count")
    client.barrier("counted")
    print(len(client.spec()["worker"]), client.wait("count").decode(), client.status().name)
"""


@pytest.fixture(params=["released clients", "released server"])
def mixed(request, muster, sandbox):
    """A server of one version, and the `muster` and Python package of the other."""
    release = Path(os.environ["MUSTER_RELEASE"])
    versions = [(Muster(release / "build/muster", sandbox), release), (muster, REPOSITORY)]
    if request.param == "released server":
        versions.reverse()
    (client, source), (owner, _) = versions
    server = owner.serve()
    return server, client.with_env(MUSTER_TICKET=server.ticket, PYTHONPATH=source / "client/python")


def protocol_of(muster):
    """The version of the protocol that this `muster` speaks."""
    release = Path(os.environ["MUSTER_RELEASE"])
    source = release if muster.binary == release / "build/muster" else REPOSITORY
    return int(re.search(r"kProtocolVersion = (\d+)", (source / "proto/limits.h").read_text())[1])


@pytest.fixture
def agent(mixed):
    """The other version, unless the server is too old for its agents. Then it is the server's."""
    server, client = mixed
    return client if protocol_of(client) <= protocol_of(server) else server


def test_a_server_takes_earlier_agents_and_says_why_it_refuses_later_ones(mixed):
    server, client = mixed
    later = protocol_of(client) > protocol_of(server)
    join = client.join("j", "-n", 1, "true").wait(2 if later else 0)
    assert ("speaks protocol version" in join.err) == later


def test_a_ticket_that_the_release_narrows_serves_both_versions(mixed):
    server, client = mixed
    released = server if client.env["PYTHONPATH"] == REPOSITORY / "client/python" else client
    released("ticket", "--job", "j", "--read-only", "-o", "narrow")
    server.join("j", "-n", 1, "true").wait()
    for side in mixed:
        holder = side.with_env(MUSTER_TICKET="narrow")
        assert holder.status("j")["phase"] == "ENDED"
        assert "read-only" in holder("rm", "j", code=125).err


def test_agents_of_both_versions_and_the_python_client_share_a_job(mixed, agent, sandbox):
    server, client = mixed
    package = {"PYTHONPATH": client.env["PYTHONPATH"]}
    command = ["-n", 2, "--", "/usr/bin/python3", "-B", sandbox.write("program.py", PROGRAM)]
    for join in [side.join("j", *command, env=package) for side in (server, agent)]:
        assert list(join.wait().tasks.values()) == [["2 2 j"]]
    assert client("logs", "j").lines == ["[worker:0] 2 2 j", "[worker:1] 2 2 j"]


def test_a_failure_is_restarted_and_judged(mixed, agent):
    _, client = mixed
    task = 'if [ "$RANK" = 1 ]; then echo "bad $MUSTER_ATTEMPT" >&2; exit 7; fi; exec sleep 600'
    join = agent.join("j", "-n", 2, "--per-host", 2, "--max-restarts", 1, "sh", "-c", task)
    assert "at fault: worker:1" in join.wait(7).err
    assert "bad 1" in client.status("j")["verdict"]["culprits"][0]["state"]["exit"]["stderr_tail"]


def test_a_task_that_lost_its_peer_is_not_blamed(agent):
    lost = "echo '[gloo/transport/tcp/pair.cc:554] Connection closed by peer' >&2; exit 1"
    task = f'if [ "$RANK" = 0 ]; then {lost}; fi; muster barrier never 2>/dev/null; exit 7'
    join = agent.join("j", "-n", 2, "--per-host", 2, "sh", "-c", task)
    assert "at fault: worker:1" in join.wait(7).err


def test_a_job_outlives_a_restart_of_the_server_and_can_be_stopped(mixed, agent):
    server, client = mixed
    join = agent.join("j", "-n", 1, "sh", "-c", "echo up; muster wait go; exec sleep 600")
    join.wait_for(r"\] up")
    server.restart()
    client("broadcast", "--job", "j", "go", "yes")
    join.wait_for(r"\] yes")
    client("stop", "j")
    join.wait(143)
