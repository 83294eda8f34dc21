"""What a task gets from its own host, and what from the launcher's."""

import os
import re
import shlex

import pytest

from harness.delays import without_delay_notices
from harness.needs import need

INTERFACES = ("sh", "-c", "echo ${NCCL_SOCKET_IFNAME-unset} $GLOO_SOCKET_IFNAME $NCCL_IB_HCA")


def add_interface(host, name):
    host.run("ip", "link", "add", name, "up", "type", "bridge")
    host.run("ip", "address", "add", "172.30.0.5/16", "dev", name)


def test_a_host_s_own_interfaces_win_over_the_launcher_s(make_cluster, muster):
    cluster = make_cluster(2, isolated=["n2"])
    add_interface(cluster["n2"], "ens5")
    (cluster["n2"].home / ".bashrc").write_text(
        "export NCCL_SOCKET_IFNAME=ens GLOO_SOCKET_IFNAME=ens5 NCCL_IB_HCA=mlx5_2"
    )
    own = {"NCCL_SOCKET_IFNAME": "eth", "GLOO_SOCKET_IFNAME": "eth0", "NCCL_IB_HCA": "mlx5_0"}
    flags = ("run", "-H", "n1,n2", "--cwd", "/")
    run = muster(*flags, *INTERFACES, env=own)
    assert run.tasks == {"worker:0": ["eth eth0 mlx5_0"], "worker:1": ["ens ens5 mlx5_2"]}
    run = muster(*flags, "--env", "NCCL_IB_HCA=mlx5_7", *INTERFACES, env=own)
    assert run.tasks["worker:1"] == ["ens ens5 mlx5_7"]


def test_the_launcher_s_interface_is_dropped_where_there_is_none(make_cluster, muster):
    make_cluster(1)
    own = {"NCCL_SOCKET_IFNAME": "bond0", "GLOO_SOCKET_IFNAME": "bond0"}
    run = muster("run", "-H", "n1", *INTERFACES, env=own)
    assert run.tasks == {"worker:0": ["unset eth0"]}
    assert "n1 has no interface 'bond0'" in run.err


def test_a_mask_that_stays_behind_is_mentioned_once(make_cluster, muster):
    make_cluster(2)
    masked = muster.with_env(CUDA_VISIBLE_DEVICES="1")
    show = ("sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset}")
    dropped = masked("run", "-H", "n1,n2", *show)
    assert list(dropped.tasks.values()) == [["unset"]] * 2
    (advice,) = re.findall(r"add (--env .*)", dropped.err)
    passed = masked("run", "-H", "n1,n2", *shlex.split(advice), *show)
    assert list(passed.tasks.values()) == [["1"]] * 2
    assert without_delay_notices(passed.err + masked("run", *show).err) == ""


def test_iface_is_told_to_nccl(make_cluster, muster):
    add_interface(make_cluster(1)["n1"], "ib0")
    run = muster("run", "-H", "n1", "--iface", "172.30.0.0/16", *INTERFACES)
    assert run.tasks == {"worker:0": ["=ib0 ib0"]}


def test_init_can_call_a_function_that_only_the_host_exports(make_cluster, muster):
    host = make_cluster(1, isolated=True)["n1"]
    (host.home / ".bashrc").write_text("module() {\n export LOADED=$2\n}\nexport -f module")
    task = ("bash", "-c", "echo $LOADED; module load nccl; echo $LOADED")
    # The first launch installs the binary, and the second finds it.
    for _ in range(2):
        run = muster("run", "-H", "n1", "--cwd", "/", "--init", "module load cuda", *task)
        assert run.tasks == {"worker:0": ["cuda", "nccl"]}


@pytest.mark.parametrize("quota", ["150000", None])
def test_threads_keep_within_a_cpu_quota(make_cluster, muster, quota):
    need(len(os.sched_getaffinity(0)) >= 2, "needs two CPUs")
    host = make_cluster(1)["n1"]
    host.run("mount", "-t", "tmpfs", "none", "/sys/fs/cgroup")
    both_versions = f"""cd /sys/fs/cgroup; mkdir cpu; echo {quota or "max"} 100000 > cpu.max
        echo {quota or -1} > cpu/cpu.cfs_quota_us; echo 100000 > cpu/cpu.cfs_period_us"""
    host.run("sh", "-c", both_versions)
    show = ("sh", "-c", "echo ${OMP_NUM_THREADS-unset}")
    assert muster.on(host)("run", *show).tasks["worker:0"] == ["1" if quota else "unset"]
    assert muster.on(host)("run", "--cpus", 2, *show).tasks["worker:0"] == ["1" if quota else "2"]


# A test host has locks of its own, so no other test's job holds one of its CPUs.
def test_jobs_get_different_cpus_while_there_are_enough(make_cluster, muster):
    need(len(os.sched_getaffinity(0)) >= 2, "needs two CPUs")
    on_host = muster.on(make_cluster(1)["n1"])
    task = ("sh", "-c", "grep Cpus_allowed_list /proc/self/status; exec sleep 600")
    jobs = [on_host.start("run", "--cpus", 1, *task) for _ in range(2)]
    assert len({job.wait_for(r"list:\s+(\d+)$")[1] for job in jobs}) == 2
    assert not any("shares CPU" in job.err for job in jobs)
    crowded = on_host("run", "--cpus", len(os.sched_getaffinity(0)), "true")
    assert "shares CPU" in crowded.err
