"""Addresses and connections of jobs launched over ssh."""

import hashlib
import random
import signal

import pytest

from harness import wait_until
from harness.procfs import kill_together
from harness.training import assert_one_world

# Every task connects to every other at its advertised address.
MESH = """
    #!/usr/bin/python3
    import json, os, socket, subprocess

    port = int(os.environ["MUSTER_TASK_PORT"])
    server = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    subprocess.run([os.environ["MUSTER_BIN"], "barrier", "listening"], check=True)
    for address in json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]:
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=60).close()
    subprocess.run([os.environ["MUSTER_BIN"], "barrier", "connected"], check=True)
    print(os.environ["MUSTER_TASK_HOST"])
"""
UNTIL_GO = "echo up; until [ -e go ]; do sleep 0.02; done; echo finished"


@pytest.fixture
def mesh(muster, sandbox):
    sandbox.write("mesh", MESH)

    def run(hosts, *options):
        job = muster("run", "-H", ",".join(host.name for host in hosts), *options, "./mesh")
        assert job.tasks == {f"worker:{i}": [host.address] for i, host in enumerate(hosts)}
        return job

    return run


def named(host, name):
    return [proc for proc in host.processes() if proc.name == name]


def test_pytorch_trains_on_bare_hosts_with_uneven_slots(make_cluster, muster, torch_env):
    cluster = make_cluster(2, isolated=True)
    for host in (cluster.head, *cluster):
        host.resolve_own_name_to_loopback()
    job = muster("run", "-H", "head:1,n1:2,n2:1", "python", "train.py", timeout=600)
    assert_one_world(job.out, 4)
    assert [host.ssh_logins for host in (cluster.head, *cluster)] == [0, 1, 1]


def test_pytorch_trains_when_no_host_can_reach_the_launcher(make_cluster, muster, torch_env):
    cluster = make_cluster(2, isolated=True)
    cluster.head.block_inbound()
    for host in cluster:
        host.resolve_own_name_to_loopback()
    job = muster("run", "-H", "n1:2,n2:1", "python", "train.py", timeout=600)
    assert_one_world(job.out, 3)
    assert "tunnel" in job.err


def test_64_hosts_with_8_tasks_each(make_cluster, muster):
    cluster = make_cluster(64)
    job = muster("run", "-H", "n[1-64]", "--per-host", 8, "sh", "-c", "echo $RANK $(uname -n)")
    assert job.tasks == {f"worker:{i}": [f"{i} n{i // 8 + 1}"] for i in range(512)}
    assert {host.ssh_logins for host in cluster} == {1}


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("tunnel", [False, True], ids=["direct", "tunnel"])
def test_addresses_work_without_names_and_beside_docker(make_cluster, mesh, ipv6, tunnel):
    cluster = make_cluster(2, ipv6=ipv6, names=False)
    for host in (cluster.head, *cluster):
        host.add_docker_bridge()
    if tunnel:
        cluster.head.block_inbound()
    job = mesh(cluster.hosts if tunnel else [cluster.head, *cluster])
    assert ("tunnel" in job.err) == tunnel


def test_addresses_work_when_the_transport_tells_nothing(cluster, mesh):
    for host in (cluster.head, *cluster):
        host.add_docker_bridge()
    options = ("--ssh-command", "ssh {host} env -u SSH_CONNECTION")
    assert "tunnel" not in mesh([*cluster, cluster.head], *options).err


def test_the_launchers_host_may_be_reached_by_ssh_too(cluster, muster, sandbox):
    sandbox.write("mesh", MESH)
    cluster.head.add_docker_bridge()
    # Its first address is one that no other host reaches.
    cluster.head.ip("addr add 198.19.0.1/32 dev lo")
    (cluster.head.home / ".ssh").mkdir()
    (cluster.head.home / ".ssh/config").write_text("Host myself\n HostName 127.0.0.1\n")
    job = muster("run", "-H", "myself,n1", "./mesh")
    assert job.tasks["worker:0"] == [cluster.head.address]
    assert cluster.head.address in muster("doctor", "-H", "myself,n1").out


def test_a_host_on_a_slow_link_is_given_longer_before_it_takes_a_tunnel(cluster, mesh, sandbox):
    sandbox.write(
        "far",
        """
        #!/bin/bash
        exec ssh "$@" > >(while read -r line; do [ "$line" ] && sleep 0.7; echo "$line"; done)
    """,
    )
    # The first two tries go unanswered, so a connection takes at least a second.
    cluster.head.firewall("tcp flags & (syn | ack) == syn quota until 130 bytes drop")
    assert "tunnel" not in mesh([cluster["n1"]], "--ssh-command", "./far").err


def test_only_the_host_that_needs_a_tunnel_gets_one(cluster, mesh):
    cluster.head.firewall(f"ip saddr {cluster['n2'].address} tcp flags & (syn | ack) == syn reject")
    assert "n2 cannot reach the server" in mesh(cluster.hosts).err


def test_a_tunnel_carries_bytes_unchanged_both_ways(cluster, muster):
    cluster.head.block_inbound()
    data = random.Random(2).randbytes(20_000_000)
    job = muster("run", "-H", "n1", "--raw", "cat", input=data)
    assert hashlib.sha256(job.stdout).digest() == hashlib.sha256(data).digest()


@pytest.mark.parametrize("blocked", [False, True], ids=["direct", "tunnel"])
def test_hosts_reach_a_standing_server(cluster, muster, mesh, blocked):
    server = muster.serve()
    if blocked:
        cluster.head.block_inbound()
    assert ("tunnel" in mesh(cluster.hosts, "--ticket", server.ticket).err) == blocked
    assert server.status()["verdict"]["result"] == "SUCCEEDED"


@pytest.mark.parametrize("blocked", [False, True], ids=["direct", "tunnel"])
def test_a_standing_servers_name_need_resolve_only_on_the_launcher(cluster, muster, mesh, blocked):
    names = cluster.head.path("/etc/hosts").read_text()
    cluster.head.replace_file("/etc/hosts", f"{cluster.head.address} boss\n{names}")
    server = muster.serve("--advertise", "boss")
    if blocked:
        cluster.head.block_inbound()
    job = mesh(cluster.hosts, "--ticket", server.ticket, "--register-timeout", "20s")
    assert ("tunnel" in job.err) == blocked


def test_a_dropped_ssh_connection_does_not_end_an_agent(cluster, muster, tmp_path):
    job = muster.start("run", "-H", "n1,n2", "sh", "-c", UNTIL_GO)
    job.wait_for(r"\] up", count=2)
    for ssh in named(cluster.head, "ssh"):
        ssh.kill()
    wait_until(lambda: not any(named(host, "sshd") for host in cluster))
    (tmp_path / "go").touch()
    assert job.wait(0).out.count("finished") == 2


def test_a_dropped_tunnel_ends_the_job_at_once(cluster, muster):
    cluster.head.block_inbound()
    job = muster.start("run", "-H", "n1", "--heartbeat-timeout", "10m", "sh", "-c", UNTIL_GO)
    job.wait_for(r"\] up")
    named(cluster.head, "ssh")[0].kill()
    job.wait(125).wait_for("the job failed.*n1")
    wait_until(lambda: not cluster.processes())


@pytest.mark.parametrize("tunnel", [False, True], ids=["direct", "tunnel"])
def test_a_killed_agent_is_reported_at_once(cluster, muster, tunnel):
    if tunnel:
        cluster.head.block_inbound()
    job = muster.start("run", "-H", "n1,n2", "--heartbeat-timeout", "10m", "sh", "-c", UNTIL_GO)
    job.wait_for(r"\] up", count=2)
    named(cluster["n2"], "muster-agent")[0].kill()
    job.wait(125).wait_for("n2.*agent was killed by SIGKILL")


@pytest.mark.parametrize("victim", ["muster", "muster-run"])
@pytest.mark.parametrize("tunnel", [False, True], ids=["direct", "tunnel"])
def test_killing_the_launcher_leaves_nothing_anywhere(cluster, muster, tmp_path, tunnel, victim):
    if tunnel:
        cluster.head.block_inbound()
    options = ("--heartbeat-timeout", "10m", "--finalizer", "touch ended-$RANK")
    task = ("sh", "-c", "setsid sleep 999 & echo up; sleep 999")
    muster.start("run", "-H", "n1,n2", *options, *task).wait_for(r"\] up", count=2)
    named(cluster.head, victim)[0].kill()
    wait_until(lambda: not cluster.processes())
    assert len(list(tmp_path.glob("ended-*"))) == 2


def test_a_standing_servers_job_outlives_its_launchers_host(cluster, muster):
    server = muster.serve()
    task = "echo up; muster wait go; muster broadcast went/$RANK; sleep 999"
    options = ("--ticket", server.ticket, "--name", "j", "-H", "n1,n2")
    muster.start("run", *options, "sh", "-c", task).wait_for(r"\] up", count=2)
    (supervisor,) = named(cluster.head, "muster-run")
    (viewer,) = [proc for proc in named(cluster.head, "muster") if proc.pid == supervisor.parent]
    kill_together([viewer, supervisor])
    server("broadcast", "--job", "j", "go")
    server("wait", "--job", "j", "went/0", "went/1")
    server("stop", "j")
    wait_until(lambda: not cluster["n1"].processes() and not cluster["n2"].processes())


def test_nothing_is_left_on_any_host_when_run_returns(cluster, muster):
    task = "setsid sleep 999 & [ $RANK = 2 ] && exit 42; sleep 999"
    job = muster("run", "-H", cluster.names, "sh", "-c", task, code=42)
    assert "worker:2 on n3" in job.err
    assert not [p for p in cluster.processes() if p.name.startswith(("muster", "sleep"))]
    assert not named(cluster.head, "ssh")


def test_a_signal_reaches_remote_tasks(cluster, muster):
    task = "trap 'echo saved; exit 0' TERM; echo up; while sleep 0.02; do :; done; sleep 999"
    job = muster.start("run", "-H", "n1,n2", "sh", "-c", task)
    job.wait_for(r"\] up", count=2)
    job.signal(signal.SIGTERM)
    assert job.wait(143).out.count("saved") == 2


def test_a_detached_job_outlives_the_login_that_started_it(cluster, muster, tmp_path):
    line = f"cd {tmp_path}; {muster.binary} run --state-dir {muster.state_dir} -H n1,n2 --detach"
    job = cluster["n3"].run("ssh", "head", f"{line} sh -c '{UNTIL_GO}'").out.strip()
    (tmp_path / "go").touch()
    assert muster("logs", "-f", job).out.count("finished") == 2


def test_a_spare_is_launched_and_takes_a_dead_hosts_place(cluster, muster):
    cluster["n1"].stop_sshd()
    job = muster("run", "-H", cluster.names, "--spares", 1, "uname", "-n")
    assert sorted(lines[0] for lines in job.tasks.values()) == ["n2", "n3"]
    assert "Connection refused" in job.err


def test_a_host_that_is_cut_off_is_named_and_not_awaited(cluster, muster):
    options = ("--heartbeat-timeout", "5s", "--grace", "0")
    job = muster.start("run", "-H", "n1,n2", *options, "sh", "-c", UNTIL_GO)
    job.wait_for(r"\] up", count=2)
    cluster["n2"].crash()
    job.wait(125).wait_for("the job failed.*n2")
    assert not named(cluster.head, "ssh")


def test_a_limit_on_open_files_that_is_too_low_is_named_with_the_number_needed(cluster, muster):
    def run(limit, code):
        hosts = ("-H", "n[1-24]", "--ssh-command", "env HOST={host}")
        limited = ("prlimit", f"--nofile={limit}", muster.binary)
        return cluster.head.run(*limited, "run", *hosts, "true", code=code)

    run(run(64, code=2).wait_for(r"24 hosts, Muster needs (\d+) open files.*ulimit")[1], code=0)
