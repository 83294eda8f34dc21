"""How Muster gets itself onto hosts that cannot see the launcher's files."""

import os
import shutil
import signal
import stat
from pathlib import Path

import pytest

from harness import wait_until

WHERE = ("sh", "-c", "echo $MUSTER_BIN")


@pytest.fixture
def host(make_cluster):
    host = make_cluster(1, isolated=True)["n1"]
    for directory in ("/var/tmp", "/dev/shm"):
        host.configure("mount", "-t", "tmpfs", "tmpfs", directory)
    return host


@pytest.fixture
def binary_there(muster, host):
    return lambda: Path(muster("run", "-H", host, *WHERE).tasks["worker:0"][0])


def test_the_first_launch_copies_it_privately_and_the_next_uses_that(host, muster, binary_there):
    copy = host.path(binary_there())
    assert copy.parents[1] == host.home / ".cache/muster"
    assert copy.read_bytes() == muster.binary.read_bytes()
    assert stat.S_IMODE(copy.parents[1].stat().st_mode) == 0o700
    before = copy.stat()
    assert host.path(binary_there()).stat().st_mtime_ns == before.st_mtime_ns
    assert sorted(os.listdir(copy.parent)) == ["muster", "used"]
    assert host.ssh_logins == 2


def test_a_host_that_has_this_build_at_the_same_path_gets_no_copy(cluster, muster):
    assert muster("run", "-H", "n1", *WHERE).tasks == {"worker:0": [str(muster.binary)]}
    assert not (cluster.home / ".cache").exists()


def test_another_program_at_the_same_path_is_passed_over(host, muster, binary_there):
    host.path(muster.binary.parent).mkdir()
    shutil.copy("/bin/true", host.path(muster.binary))
    assert binary_there() != muster.binary


@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_a_copy_that_was_cut_short_is_replaced(host, muster, binary_there, fraction):
    copy = host.path(binary_there())
    os.truncate(copy, int(copy.stat().st_size * fraction))
    assert host.path(binary_there()) == copy
    assert copy.read_bytes() == muster.binary.read_bytes()
    assert host.ssh_logins == 2


@pytest.mark.parametrize("options", ["ro", "noexec", "size=1m"])
def test_a_home_that_cannot_hold_it_gives_way_to_tmp(host, binary_there, sandbox, options):
    host.configure("mount", "-t", "tmpfs", "-o", options, "tmpfs", sandbox.env["HOME"])
    assert binary_there().parents[1] == Path("/tmp/muster-cache-0")
    assert not [file for file in host.home.rglob("*") if file.is_file()]


def test_a_missing_home_is_not_made(host, binary_there):
    host.home.rmdir()
    assert binary_there().parents[1] == Path("/tmp/muster-cache-0")
    assert not host.home.exists()


def test_another_users_directory_is_not_used(host, binary_there):
    host.home.rmdir()
    host.configure("install", "-d", "-o", "ann", "-m", "777", "/tmp/muster-cache-0")
    assert binary_there().parents[1] == Path("/var/tmp/muster-cache-0")


def test_a_host_with_no_place_for_it_is_named_with_the_reasons(host, muster, sandbox):
    host.configure("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", sandbox.env["HOME"])
    host.configure("mount", "-o", "remount,bind,noexec", "/tmp")
    for directory in ("/var/tmp", "/dev/shm"):
        host.configure("mount", "-o", "remount,ro", directory)
    job = muster("run", "-H", host, "true", code=125)
    job.wait_for("n1.*No space left.*noexec.*Read-only")


def test_a_host_of_another_architecture_is_named(host, muster):
    job = muster("run", "-H", host, "--ssh-command", "ssh {host} linux32", "true", code=125)
    job.wait_for("n1.*it is 'Linux (i686|armv8l)', and this muster is built for")


def test_concurrent_launches_on_hosts_that_share_a_home(make_cluster, muster):
    cluster = make_cluster(4)
    for host in cluster:
        host.configure("mount", "-t", "tmpfs", "tmpfs", muster.binary.parent)
    jobs = [muster.start("run", "-H", cluster.names, *WHERE) for _ in range(3)]
    (copy,) = {Path(lines[0]) for job in jobs for lines in job.wait(0).tasks.values()}
    assert sorted(os.listdir(copy.parent)) == ["muster", "used"]
    assert copy.read_bytes() == muster.binary.read_bytes()


def test_hosts_that_share_a_home_are_sent_one_copy(make_cluster, muster):
    cluster = make_cluster(4)
    for host in cluster:
        host.configure("mount", "-t", "tmpfs", "tmpfs", muster.binary.parent)
    cluster.head.firewall(outbound="tcp dport 22 counter")
    muster("run", "-H", cluster.names, "true")
    sent = int(cluster.head.run("nft", "list", "ruleset").wait_for(r"bytes (\d+)")[1])
    assert 1 < sent / muster.binary.stat().st_size < 2


def test_a_link_at_the_same_path_is_not_followed(host, muster, binary_there, sandbox):
    trap = sandbox.write("trap", f"#!/bin/sh\ntouch {sandbox.cwd}/ran\n")
    host.path(muster.binary.parent).mkdir()
    host.path(muster.binary).symlink_to(trap)
    assert binary_there() != muster.binary
    assert not (sandbox.cwd / "ran").exists()


def test_a_new_copy_removes_only_the_builds_that_are_long_unused(host, binary_there, sandbox):
    cache = host.home / ".cache/muster"
    for build in ("0-old", "1-recent", "2-running", "3-with-notes"):
        (cache / build).mkdir(parents=True)
        shutil.copy("/bin/sh", cache / build / "muster")
        (cache / build / "used").touch()
        if build != "1-recent":
            os.utime(cache / build / "used", (0, 0))
    (cache / "0-old/draft.abcdef").touch()
    (cache / "3-with-notes/notes").touch()
    running = f"{sandbox.env['HOME']}/.cache/muster/2-running/muster"
    host.start(running, "-c", "echo up; while sleep 0.1; do :; done").wait_for("up")
    new = binary_there().parent.name
    assert set(os.listdir(cache)) == {new, "1-recent", "2-running", "3-with-notes"}
    assert os.listdir(cache / "3-with-notes") == ["notes"]


def test_ctrl_c_during_the_copy_leaves_nothing_on_the_host(host, muster):
    shaper = ("tbf", "rate", "1mbit", "burst", "100k", "latency", "1s")
    muster.shell.configure("tc", "qdisc", "add", "dev", "to-n1", "root", *shaper)
    job = muster.start("run", "-H", host, "true")
    job.wait_for("copying muster to 1 host")
    job.signal(signal.SIGINT)
    job.wait(130)
    muster.shell.configure("tc", "qdisc", "del", "dev", "to-n1", "root")
    wait_until(lambda: not host.processes())
    assert not os.listdir(host.home / ".cache/muster")
