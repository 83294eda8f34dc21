"""The test cluster must be what other tests take it for."""

import pytest

from harness import ANY


def ssh(source, target, *command, **options):
    return source.run("ssh", "-oBatchMode=yes", target, *command, **options)


def reaches(source, target):
    probe = f"exec 3<>/dev/tcp/{target.address}/22"
    return source.run("timeout", 2, "bash", "-c", probe, code=ANY).code == 0


@pytest.mark.parametrize("options", [{}, {"ipv6": True}, {"names": False}], ids=str)
def test_hosts_answer_over_ssh_and_have_no_route_out(make_cluster, options):
    cluster = make_cluster(2, **options)
    assert ssh(cluster.head, "n1", "hostname").out == "n1\n"
    assert ssh(cluster["n1"], "ann@n2", "id -un").out == "ann\n"
    assert cluster["n2"].ssh_logins == 1
    assert "default" not in cluster["n1"].run("sh", "-c", "ip -4 route; ip -6 route").out


def test_an_isolated_host_shares_only_the_working_directory(make_cluster, muster, sandbox):
    cluster = make_cluster(2, isolated=["n2"])
    shared = sandbox.write("shared", "")
    (cluster.head.home / "private").touch()
    look = f"ls {muster.binary} {shared} private 2>/dev/null; true"
    assert len(ssh(cluster.head, "n1", look).lines) == 3
    assert ssh(cluster.head, "n2", look).lines == [str(shared)]


def test_changes_to_a_host_stay_on_it(cluster):
    cluster["n1"].resolve_own_name_to_loopback()
    cluster["n1"].set_login_shell("/bin/dash")
    cluster["n1"].add_docker_bridge()
    look = "echo $SHELL $(getent hosts n1) $(ip link | grep -c docker0)"
    assert ssh(cluster.head, "n1", look).out == "/bin/dash 127.0.1.1 n1 1\n"
    assert ssh(cluster.head, "n2", look).out == "/bin/bash 198.18.0.11 n1 0\n"


def test_a_blocked_head_still_reaches_out(cluster):
    cluster.head.block_inbound()
    assert not reaches(cluster["n1"], cluster.head)
    assert ssh(cluster.head, "n1", "hostname").out == "n1\n"


def test_a_partition_heals(cluster):
    cluster["n1"].partition()
    assert not reaches(cluster["n1"], cluster["n2"])
    cluster["n1"].heal()
    assert ssh(cluster["n1"], "n2", "hostname").out == "n2\n"


def test_a_crash_ends_one_hosts_processes(cluster):
    lost, kept = (
        cluster[name].start("sh", "-c", "echo $$; exec sleep 99") for name in ("n1", "n2")
    )
    lost.wait_for(r"\d+")
    pid = int(kept.wait_for(r"\d+")[0])
    cluster["n1"].crash()
    lost.wait(-9)
    assert [(proc.pid, proc.inner_pid) for proc in cluster.processes()] == [(kept.pid, pid)]
