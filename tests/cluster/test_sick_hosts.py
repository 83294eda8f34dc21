"""Hosts that fall sick, are lost or are slow to log in give way, and are taken back."""

import re

import pytest

from harness.process import wait_until

UNTIL_FAIL = "until [ -e {0}/fail ]; do sleep 0.05; done"
SAY_UP = "echo up $MUSTER_ATTEMPT $(hostname) $WORLD_SIZE"
QUICK = ("--heartbeat-timeout", "3s", "--grace", "1s")


@pytest.fixture
def disk(cluster, sandbox):
    """A directory at which each host has a small disk of its own."""
    path = sandbox.cwd / "disk"
    path.mkdir()
    for host in cluster:
        host.configure("mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=50", "disk", path)
    return path


def start_with_spare(muster, sandbox, *options):
    """In the first attempt, n2's task fails once the file `fail` exists."""
    task = (
        f"{SAY_UP}; [ $MUSTER_ATTEMPT = 0 ] || exit 0; [ $(hostname) = n2 ] || exec sleep 600\n"
        f"{UNTIL_FAIL.format(sandbox.cwd)}; exit 1"
    )
    run = muster.start("run", "-H", "n1,n2,n3", "--spares", 1, *options, "sh", "-c", task)
    run.wait_for("up 0", count=2)
    muster.wait_status(lambda job: job["hosts"][2]["state"] in ("SPARE", "SICK"))
    return run


def outcome(muster):
    job = muster.status()
    return job["restarts"], [task["host"] for task in job["tasks"]]


def fill(host, disk):
    host.configure("sh", "-c", f"! cat /dev/zero > {disk}/filler")


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ("! cat /dev/zero > filler", "is full"),
        ("! touch $(seq 60)", "has no inode left"),
        ("mount -o remount,ro $PWD", "has become read-only"),
    ],
)
def test_a_host_whose_disk_fails_gives_way(muster, cluster, sandbox, disk, harm, fault):
    run = start_with_spare(muster, sandbox, "--cwd", disk)
    cluster["n2"].configure("sh", "-c", f"cd {disk}; {harm}")
    sandbox.write("fail", "")
    assert f"replacing n2 with n3: {disk} {fault}" in run.wait().err
    assert outcome(muster) == (0, ["n1", "n3"])


def test_a_disk_that_is_full_at_the_start_is_left_out(muster, cluster, disk):
    fill(cluster["n1"], disk)
    run = muster("run", "-H", cluster.names, "--spares", 1, "--cwd", disk, "true")
    assert f"replacing n1 with n3: {disk} is full" in run.err
    assert (muster.status()["attempt"], *outcome(muster)) == (0, 0, ["n2", "n3"])


@pytest.mark.parametrize("afterwards", ["", "rm checkpoint;"])
def test_a_task_that_fills_its_disk_moves_to_a_spare(muster, cluster, disk, afterwards):
    task = f"[ $(hostname) = n2 ] || exit 0; cat /dev/zero > checkpoint; {afterwards} exit 1"
    options = ("-H", cluster.names, "--spares", 1, "--max-restarts", 0, "--cwd", disk)
    assert (
        "not count against --max-restarts, since on n2, "
        in muster("run", *options, "sh", "-c", task).err
    )
    assert outcome(muster) == (0, ["n1", "n3"])


def test_a_host_whose_mount_hangs_gives_way(muster, cluster, sandbox, disk):
    run = start_with_spare(muster, sandbox, "--cwd", disk, "--health-timeout", "2s")
    cluster["n2"].hang_mount(str(disk))
    sandbox.write("fail", "")
    assert f"replacing n2 with n3: {disk} has not answered in 2s" in run.wait().err
    assert outcome(muster) == (0, ["n1", "n3"])


def test_a_disk_that_was_read_only_from_the_start_is_no_fault(muster, cluster, sandbox, disk):
    fill(cluster["n2"], disk)
    cluster["n2"].configure("mount", "-o", "remount,ro", disk)
    run = start_with_spare(muster, sandbox, "--cwd", disk)
    sandbox.write("fail", "")
    assert str(disk) not in run.wait().err
    assert outcome(muster) == (1, ["n1", "n2"])


def test_a_disk_that_is_full_everywhere_moves_nothing(muster, cluster, sandbox, disk):
    run = start_with_spare(muster, sandbox, "--cwd", disk)
    for host in cluster:
        fill(host, disk)
    sandbox.write("fail", "")
    assert f"going on although {disk} is full on n1, n2" in run.wait().err
    assert outcome(muster) == (1, ["n1", "n2"])


def test_a_host_whose_check_fails_gives_way_before_the_start(muster, cluster):
    check = "[ $(hostname) != n1 ] || { echo Xid 79; false; }"
    run = muster("run", "-H", cluster.names, "--spares", 1, "--health-check", check, "true")
    assert "replacing n1 with n3: the health check exited with code 1: Xid 79" in run.err
    assert (muster.status()["attempt"], *outcome(muster)) == (0, 0, ["n2", "n3"])


def test_a_host_that_lacks_the_command_gives_way(muster, cluster, disk):
    for name in ("n1", "n3"):
        cluster[name].configure("cp", "/bin/true", disk / "train")
    run = muster("run", "-H", cluster.names, "--spares", 1, disk / "train")
    assert "replacing n2 with n3: the command cannot start" in run.err
    assert outcome(muster) == (0, ["n1", "n3"])


def test_a_spare_steps_in_when_a_login_hangs(muster, cluster):
    cluster["n2"].firewall("tcp dport 22 drop")
    run = muster("run", "-H", cluster.names, "--spares", 1, *QUICK, "true")
    assert "replacing n2 with n3: its agent has not registered in time" in run.err
    assert outcome(muster) == (0, ["n1", "n3"])


def lose_n2(muster, host, fault):
    if fault == "power cut":
        host.crash()
    elif fault == "partition":
        host.partition()
    else:
        pid = muster.status()["hosts"][1]["pid"]
        host.configure("kill", "-KILL" if fault == "killed agent" else "-TERM", pid)


def repair(host, fault):
    host.heal()
    if fault == "power cut":
        host.start_sshd()


@pytest.mark.parametrize("fault", ["power cut", "partition", "shutdown"])
def test_a_lost_host_is_taken_back(muster, cluster, fault):
    task = f"{SAY_UP}; [ $WORLD_SIZE = 3 ] && [ $MUSTER_ATTEMPT != 0 ] || exec sleep 600"
    run = muster.start("run", "-H", cluster.names, "--nodes", "2:3", *QUICK, "sh", "-c", task)
    run.wait_for("up 0", count=3)
    host = cluster["n2"]
    if fault == "shutdown":
        host.firewall("tcp dport 22 tcp flags & (syn | ack) == syn counter reject with tcp reset")
    lose_n2(muster, host, fault)
    run.wait_for(r"up 1 n. 2", count=2)
    if fault == "shutdown":
        # A login has failed once it was refused three times.
        wait_until(lambda: not re.search("packets [012] ", host.run("nft", "list", "ruleset").out))
        host.firewall()
    repair(host, fault)
    run.wait()
    assert outcome(muster) == (1, ["n1", "n2", "n3"])
    if fault != "shutdown":
        assert muster.status()["attempt_times"][0]["time"]["detecting_s"] >= 2


@pytest.mark.parametrize("fault", ["power cut", "partition", "killed agent"])
def test_a_job_without_a_spare_waits_for_its_lost_host(muster, cluster, fault):
    task = f"{SAY_UP}; [ $MUSTER_ATTEMPT != 0 ] || exec sleep 600"
    run = muster.start("run", "-H", "n1,n2", "--max-restarts", 1, *QUICK, "sh", "-c", task)
    run.wait_for("up 0", count=2)
    host = cluster["n2"]
    lose_n2(muster, host, fault)
    run.wait_for("lost host n2 .* restart 1 of 1")
    repair(host, fault)
    run.wait()
    assert outcome(muster) == (1, ["n1", "n2"])
    assert "\n  n2: " not in muster("status").out


def test_the_wait_for_a_lost_host_ends(muster, cluster):
    options = ("-H", "n1,n2", "--max-restarts", 1, "--register-timeout", "10s", *QUICK)
    run = muster.start("run", *options, "sh", "-c", f"{SAY_UP}; exec sleep 600")
    run.wait_for("up 0", count=2)
    cluster["n2"].crash()
    assert re.search(r"--register-timeout.*missing: .*n2", " ".join(run.wait(125).err.split()))


def test_a_cached_binary_is_made_again(muster, make_cluster):
    make_cluster(1, isolated=True)
    task = (
        '[ $MUSTER_ATTEMPT = 1 ] && exec "$MUSTER_BIN" barrier b; rm -r "${MUSTER_BIN%/*}"; exit 1'
    )
    options = ("-H", "n1", "--per-host", 2, "--cwd", "/", "--max-restarts", 1)
    task = f"[ $MUSTER_ATTEMPT$RANK = 01 ] && exec sleep 600; {task}"
    muster("run", *options, "sh", "-c", task)
