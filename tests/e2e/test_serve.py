"""The standing server: its address, floods, kills, a full disk and damaged files."""

import contextlib
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import grpc
import pytest

from harness import ANY, REPOSITORY, wait_until
from harness.muster import unusual_lines
from harness.process import TIMEOUT
from harness.raw import Raw

# Prints and counts until the file `enough` exists. Each ADD is retried across restarts.
COUNTER = """
    #!/bin/sh
    echo "$MUSTER_TASK_INDEX" >> starts
    n=0
    until [ -e enough ]; do
        seq $((n * 100)) $((n * 100 + 99))
        muster broadcast "count$MUSTER_TASK_INDEX" --add 1 > /dev/null || exit
        muster broadcast "key$MUSTER_TASK_INDEX/$n" "$n" || exit
        n=$((n + 1))
        echo "$n" >> "rounds$MUSTER_TASK_INDEX"
    done
"""


def put(raw, key, value):
    return raw.start("Broadcast", job="j", changes=[{"key": key, "value": value}])


def keys(raw):
    return {entry.key: entry.value for entry in raw.call("Read", job="j", prefix=b"").entries}


@pytest.mark.parametrize("client", ["muster", "python"])
def test_a_time_out_does_not_start_again_after_a_reconnect(server, api, sandbox, client):
    """The server is replaced again and again, each time sooner than the time-out would pass."""
    Raw(api, server.ticket).register("j", policy={"heartbeat_timeout_s": 3600})
    env = {"PYTHONPATH": REPOSITORY / "client/python", "MUSTER_RECONNECT_WINDOW": 600}
    if client == "muster":
        call = server.start("wait", "--job", "j", "--timeout", 4, "k", env=env)
    else:
        program = "import muster; muster.Client(job='j', patience=600).wait('k', timeout=4)"
        call = sandbox.start("/usr/bin/python3", "-B", "-c", program, env=env | server.env)
    for _ in range(20):
        with contextlib.suppress(subprocess.TimeoutExpired):
            call.popen.wait(2)
            break
        server.restart()
    assert call.code is not None
    assert re.search("timed out waiting for key|cannot reach the server", call.wait(ANY).err)


def test_a_restart_keeps_the_address_and_the_ticket(muster):
    first = muster.start("serve", "--listen", "127.0.0.1:0")
    address = first.wait_for(r"serving at (\S+);")[1]
    ticket = (muster.state_dir / "ticket").read_text()
    first.signal(signal.SIGTERM)
    first.wait(0)
    assert muster.start("serve").wait_for(r"serving at (\S+);")[1] == address
    assert (muster.state_dir / "ticket").read_text() == ticket
    _, made_address, _, certificate = muster("ticket").out.split()
    assert [made_address, certificate] == ticket.split()[1::2]


def test_a_second_server_is_refused_on_the_port_and_on_the_directory(muster, server):
    assert f"{server.port} is in use" in muster("serve", "--listen", server.address, code=125).err
    assert "already running" in server.owner("serve", "--listen", "127.0.0.1:0", code=125).err
    server.join("j", "-n", 1, "--", "true").wait(0)
    assert [job["name"] for job in server.owner.jobs()] == ["j"]


@pytest.mark.parametrize(
    "flag", ["--listen=7000", "--listen=::1:7000", "--advertise=0.0.0.0:1", "--advertise=a b"]
)
def test_a_wrong_address_is_a_wrong_call(muster, flag):
    assert "write it like" in muster("serve", flag, code=2).err


def test_a_flood_of_idle_connections_harms_no_job(muster, sandbox):
    server = muster.serve(up=False)
    limited = ("prlimit", "--nofile=128:128", muster.binary, "serve", "--listen", server.address)
    process = sandbox.start(*limited, env={"MUSTER_STATE_DIR": server.directory})
    process.wait_for("serving at")
    job = server.join("j", "-n", 1, "--", "sh", "-c", "muster wait go; seq 3")
    server.wait_status(lambda status: status["phase"] == "RUNNING", "j")

    with contextlib.ExitStack() as flood:
        for _ in range(400):
            flood.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        # These need new connections, a commit, and the job's first log file.
        server("broadcast", "--job", "j", "go")
        job.wait(0)
        server.join("second", "-n", 1, "--", "true").wait(0)
    assert server("logs", "j", "--raw", "--task", "worker:0").out.endswith("1\n2\n3\n")
    assert len(unusual_lines(process.err)) == 1


def test_an_idle_stranger_is_closed_and_an_idle_call_is_not(muster, api, tmp_path):
    port = int(muster.start("serve").wait_for(r"serving at \S+:(\d+);")[1])
    eager = (("grpc.keepalive_time_ms", 2000), ("grpc.http2.max_pings_without_data", 0))
    ipv6 = Path("/proc/net/if_inet6")
    hosts = ["127.0.0.1", *(["::1"] if ipv6.exists() and " lo" in ipv6.read_text() else [])]
    raws = []
    for host in hosts:
        muster("ticket", "--advertise", host, "-o", "t")
        raws += [Raw(api, tmp_path / "t"), Raw(api, tmp_path / "t", *eager)]
        # With no host in the offer, the server takes the address of the call.
        raws[-1].register(f"from{len(raws)}")
        assert raws[-1].call("GetClusterSpec").placement.master_host == host
    raws[0].register("j")
    waits = [raw.start("Wait", job="j", keys=[b"k"]) for raw in raws]
    for raw in raws:
        raw.call("GetJob")
    with socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT) as stranger:
        assert stranger.recv(1) == b""
    put(raws[0], b"k", b"v").result()
    assert [wait.result().values for wait in waits] == [[b"v"]] * len(raws)


def test_the_descriptor_limit_is_named_when_honest_clients_reach_it(muster, sandbox, api):
    server = muster.serve(up=False)
    limited = ("prlimit", "--nofile=48:48", muster.binary, "serve", "--listen", server.address)
    process = sandbox.start(*limited, env={"MUSTER_STATE_DIR": server.directory})
    process.wait_for("serving at")
    clients = []
    while "may open only 48 files" not in process.err:
        assert len(clients) < 48
        clients.append(Raw(api, server.ticket))
        call = clients[-1].start("ListJobs")
        wait_until(lambda call=call: call.done() or "may open only" in process.err)
    assert server.owner.jobs() == []
    for client in clients:
        client.channel.close()
    assert server.jobs() == []


@pytest.mark.parametrize("command", [["serve"], ["run", "-n", 1, "true"]])
def test_a_limit_too_low_for_any_connection_is_named(muster, sandbox, command):
    limited = sandbox.run("prlimit", "--nofile=16:16", muster.binary, *command, code=125)
    assert "open files is 16; raise it to 128" in limited.err


def test_twenty_kills_lose_nothing_repeat_nothing_and_restart_no_task(server, sandbox, api):
    script = sandbox.write("counter", COUNTER)
    agents = [server.join("j", "-n", 2, "--task", f"worker:{n}", "--", script) for n in (0, 1)]

    def rounds(index):
        path = sandbox.cwd / f"rounds{index}"
        return path.read_text().count("\n") if path.exists() else 0

    chance = random.Random(20)
    for kill in range(20):
        # Some kills strike during recovery, and the others at a random point of the work.
        if kill % 3 != 2:
            before = rounds(kill % 2)
            wait_until(lambda n=kill % 2, before=before: rounds(n) > before, "progress")
            time.sleep(chance.random() / 5)
        server.restart()
    (sandbox.cwd / "enough").touch()
    for agent in agents:
        agent.wait(0)

    server.restart()
    assert sorted((sandbox.cwd / "starts").read_text().split()) == ["0", "1"]
    assert server.status()["attempt"] == 0
    expected = {}
    for index in (0, 1):
        count = rounds(index)
        expected[f"count{index}"] = str(count)
        expected |= {f"key{index}/{n}": str(n) for n in range(count)}
        log = server("logs", "--raw", "--task", f"worker:{index}").out
        assert log == "".join(f"{n}\n" for n in range(count * 100))
    stored = keys(Raw(api, server.ticket))
    assert {key.decode(): value.decode() for key, value in stored.items()} == expected


def test_a_full_disk_delays_a_change_and_loses_none(server, api):
    raw = Raw(api, server.ticket)
    raw.register("j")
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, unlimited[1]))
    change = put(raw, b"large", b"x" * (4 << 20))
    server.process.wait_for("cannot store")
    assert not change.done()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    change.result()
    server.restart()
    assert keys(Raw(api, server.ticket)) == {b"large": b"x" * (4 << 20)}


def test_stopping_ends_blocked_calls_with_a_code_that_is_retried(server, api):
    raw = Raw(api, server.ticket)
    raw.register("j")
    wait = raw.start("Wait", job="j", keys=[b"k"])
    raw.call("GetJob")
    server.process.signal(signal.SIGINT)
    assert wait.code() == grpc.StatusCode.UNAVAILABLE
    server.process.wait(0)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_damaged_file_loses_nothing_or_gets_a_clear_error(server, api, tmp_path, ending):
    raw = Raw(api, server.ticket)
    raw.register("j")
    values = {b"key%d" % n: b"%d" % n * 3000 for n in range(8)}
    for key, value in values.items():
        put(raw, key, value).result()
    server.process.signal(ending)
    server.process.wait(None)
    files = {path: path.read_bytes() for path in server.directory.iterdir() if path.is_file()}

    def flip(data, place):
        return data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]

    refusals = 0
    for victim, data in files.items():
        half = len(data) // 2
        for damaged in (b"", data[:half], flip(data, half), data + b"torn") if data else ():
            for path in server.directory.glob("state.db*"):
                path.unlink()
            for path, original in files.items():
                path.write_bytes(damaged if path == victim else original)
            process = server.owner.start("serve", "--listen", server.address)
            if process.wait_for(r"muster: (serving at)?")[1]:
                assert keys(Raw(api, server.ticket)) == values, victim
                process.kill()
            else:
                [error] = process.wait(125).err.splitlines()
                assert str(server.directory / victim.name.split("-")[0]) in error
                refusals += 1
    assert refusals >= 6


def test_the_logs_outlive_a_lost_database(server, tmp_path):
    server.join("j", "-n", 1, "--", "echo", "kept").wait(0)
    server.process.signal(signal.SIGTERM)
    server.process.wait(0)
    for path in server.directory.glob("state.db*"):
        shutil.move(path, tmp_path)
    server.up()
    assert server.owner("logs", "j").out == "[worker:0] kept\n"
    server.owner("rm", "j")
    assert server.owner.jobs() == []


def test_a_job_removed_while_its_server_is_down_stays_removed(server):
    for name in ("old", "new"):
        server.join(name, "-n", 1, "--", "echo", name).wait(0)
    server.process.signal(signal.SIGTERM)
    server.process.wait(0)
    assert server.owner("logs", "old").out == "[worker:0] old\n"
    server.owner("rm", "old")
    server.up()
    assert [job["name"] for job in server.jobs()] == ["new"]
    server("rm", "new")
    wait_until(lambda: not list((server.directory / "jobs").iterdir()), "the files to go")


def test_a_running_job_is_not_removed_behind_its_server(server, api):
    job = Raw(api, server.ticket).register("j").job_id
    wait_until((server.directory / "jobs" / job / "status").exists)
    server.kill()
    assert "muster serve" in server.owner("rm", "j", code=125).err
    assert "is down" in server.owner("logs", "j").err
