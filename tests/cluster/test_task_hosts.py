"""What an agent learns from its host's network and kernel."""

import pytest

ADDRESS = ("sh", "-c", "echo $MUSTER_TASK_HOST $GLOO_SOCKET_IFNAME")


def test_iface_picks_the_advertised_address(make_cluster, muster):
    host = make_cluster(1)["n1"]
    host.run("ip", "link", "add", "ib0", "up", "type", "bridge")
    host.run("ip", "address", "add", "172.30.0.5/16", "dev", "ib0")
    for iface in ("ib0", "172.30.0.0/16"):
        run = muster("run", "-H", "n1", "--iface", iface, *ADDRESS)
        assert run.lines == ["[worker:0] 172.30.0.5 ib0"]
    assert "ib0 172.30.0.5" in muster("run", "-H", "n1", "--iface", "ib1", "true", code=125).err


def test_a_host_with_ipv6_turned_off_runs_a_job(make_cluster, muster):
    host = make_cluster(1)["n1"]
    host.run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6")
    assert muster.on(host)("run", *ADDRESS).lines == ["[worker:0] 127.0.0.1 lo"]


@pytest.mark.parametrize(("counted", "signal"), [(True, 9), (False, 9), (True, 6)])
def test_memory_is_blamed_only_for_a_counted_sigkill(
    make_cluster, muster, sandbox, counted, signal
):
    host = make_cluster(1)["n1"]
    counters = sandbox.write("vmstat", "pgfault 7\noom_kill 3\n")
    host.run("mount", "-t", "tmpfs", "none", "/sys/fs/cgroup")
    host.run("mount", "--bind", counters, "/proc/vmstat")
    task = f"echo oom_kill {3 + counted} > {counters}; kill -{signal} $$"
    run = muster.on(host)("run", "sh", "-c", task, code=128 + signal)
    assert ("1 out-of-memory kill on this host" in run.err) == (counted and signal == 9)
