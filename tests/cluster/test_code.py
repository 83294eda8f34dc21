"""The user's code on hosts that share no file system: mixed versions, and --sync."""

import os
import random
import shutil

import pytest

from harness import wait_until
from harness.delays import without_delay_notices
from harness.project import COUNT_STEPS, commit_all, write_files

MEGABYTE = 1_000_000


@pytest.fixture
def make_hosts(make_cluster, sandbox):
    """Starts hosts that each have an empty working directory of their own."""

    def make(count):
        cluster = make_cluster(count)
        for host in cluster:
            host.configure("mount", "-t", "tmpfs", "tmpfs", sandbox.cwd)
        return cluster

    return make


@pytest.fixture
def put(sandbox):
    return lambda host, files: write_files(host.path(sandbox.cwd), files)


def bytes_sent(host):
    counters = host.run("cat", "/proc/net/dev").out.split("eth0:")[1].split()
    return int(counters[8])


def add_noise(sandbox, megabytes):
    """Adds files that do not compress, and a script that fails unless all are whole."""
    noise = random.Random(0)
    for number in range(10 * megabytes):
        (sandbox.cwd / f"{number}.bin").write_bytes(noise.randbytes(MEGABYTE // 10))
    sandbox.run("sh", "-c", "md5sum *.bin >sums")
    return ("sh", "-c", "md5sum --quiet -c sums && echo whole")


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ([], ["python3", "train.py"]),
        (["--nodes", "1:3"], ["env", "A=1", "python3", "-m", "train"]),
        (["--spares", 1, "--detach"], ["bash", "run.sh"]),
    ],
)
def test_mixed_code_is_refused(make_hosts, muster, sandbox, put, options, command):
    cluster = make_hosts(2)
    mark = sandbox.root / "ran"
    for host, version in ((cluster.head, 1), (cluster["n1"], 1), (cluster["n2"], 2)):
        script = f"open('{mark}', 'w'); print({version})"
        put(host, {"train.py": script, "run.sh": "python3 train.py"})
    job = ["run", "-H", "n2,head,n1", *options]
    error = muster(*job, *command, code=125).err
    assert "'train.py' differs between the hosts (one version on n2; another on head" in error
    assert "add --sync" in error
    assert not mark.exists()
    if not options:
        allowed = muster(*job, "--allow-mixed-code", *command)
        assert list(allowed.tasks.values()).count(["1"]) == 2
        assert list(muster(*job, "--sync", *command).tasks.values()) == [["1"]] * 3


def test_hosts_that_will_run_the_same_code_are_not_refused(make_hosts, muster, sandbox, put):
    cluster = make_hosts(2)
    for host in (cluster.head, *cluster):
        version = "head" if host is cluster.head else "hosts"
        put(host, {"same.sh": f"echo {version}", "own.sh": f"echo {host}", "data": str(host)})
    hosts = ("run", "-H", "n1,n2")
    same = muster(*hosts, "sh", "same.sh", "data")
    assert "the hosts run their own 'same.sh', which differs from the launcher's" in same.err
    copied = muster(*hosts, "--init", "cp same.sh own.sh", "sh", "own.sh")
    assert without_delay_notices(copied.err) == ""
    for host in cluster:
        put(host, {"own.sh": f"echo {host}"})
    roles = "{a: {count: 1, hosts: n1, command: sh own.sh}, b: {hosts: n2, command: 'true'}}"
    sandbox.write("job.yaml", f"roles: {roles}")
    assert muster(*hosts, "-f", "job.yaml").tasks == {"a:0": ["n1"]}


def test_a_spare_with_other_code_is_never_used(make_hosts, muster, put):
    cluster = make_hosts(2)
    for host in cluster:
        put(host, {"a.sh": f"echo {host}; sleep 600"})
    cluster["n2"].firewall("tcp dport 22 drop")
    job = muster.start("run", "-H", "n1,n2", "--spares", 1, "sh", "a.sh")
    job.wait_for(r"\] n1")
    cluster["n2"].firewall()
    status = muster.wait_status(lambda job: "'a.sh' differs" in job["hosts"][1].get("error", ""))
    assert status["phase"] == "RUNNING"


TRAIN = """
import json, os, pathlib, sys, time
from pkg import model
odd = [name for name in os.listdir() if name.startswith("odd")]
print(model.VERSION, json.load(open("config.json")), open("data/shard").read(), ascii(odd),
      os.readlink("link"), open("link/model.py").read()[:7], oct(os.stat("tool").st_mode),
      os.listdir("logs"), os.path.exists("deleted.py"), os.path.exists("local.py"), flush=True)
pathlib.Path("logs", os.environ["MUSTER_ATTEMPT"]).touch()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)
sys.exit(os.environ["MUSTER_ATTEMPT"] == "0")
"""


def test_a_project_is_edited_and_crashes_and_the_restart_runs_the_original(
    make_hosts, muster, sandbox, put
):
    cluster = make_hosts(2)
    odd = os.fsdecode(b"odd \n'\xff")
    files = {"train.py": TRAIN, "pkg/__init__.py": "", "pkg/model.py": "VERSION = 1", odd: ""}
    write_files(sandbox.cwd, files | {".gitignore": "data/\nlocal.py", "data/shard": "head"})
    sandbox.write("tool", "").chmod(0o750)
    (sandbox.cwd / "link").symlink_to("pkg")
    (sandbox.cwd / "logs").mkdir()
    commit_all(sandbox)
    sandbox.write("config.json", "[1]")
    for host in cluster:
        stale = {"pkg/model.py": "VERSION = 0", "deleted.py": "", "local.py": ""}
        put(host, stale | {"data/shard": str(host)})
    gate = sandbox.root / "gate"
    job = muster.start(
        "run", "-H", "n1,n2", "--sync", "--max-restarts", 1, "python3", "train.py", gate
    )
    job.wait_for("VERSION", count=2)
    write_files(
        sandbox.cwd, {"train.py": "broken", "pkg/model.py": "VERSION = 2", "config.json": ""}
    )
    wait_until(
        lambda: all(list(host.path(sandbox.cwd).glob(".muster/*/work/logs/0")) for host in cluster)
    )
    gate.touch()
    for index, host in enumerate(cluster):
        assert job.wait().tasks[f"worker:{index}"] == [
            f"1 [1] {host} {[odd]!a} pkg VERSION 0o100750 {logs} False True" for logs in ([], ["0"])
        ]
        there = host.path(sandbox.cwd)
        assert sorted(os.listdir(there / "logs")) == ["0", "1"]
        assert (there / "pkg/model.py").read_text() == "VERSION = 0"
        assert not (there / "train.py").exists()


def test_a_spare_that_shares_the_directory_finds_the_checkpoint(cluster, muster, sandbox):
    script = COUNT_STEPS + "[ $step = 2 ] || sleep 600"
    options = ["-H", "n1,n2", "--spares", 1, "--sync", "--heartbeat-timeout", "3s", "--grace", 0]
    job = muster.start("run", *options, "sh", "-c", script)
    job.wait_for("step 1")
    muster.wait_status(lambda job: job["hosts"][1].get("state") == "SPARE")
    cluster["n1"].crash()
    assert job.wait().tasks["worker:0"] == ["step 1", "step 2"]
    assert (sandbox.cwd / "ckpt/step").read_text() == "2\n"


def test_a_host_that_comes_late_gets_the_snapshot_of_the_launch(make_hosts, muster, sandbox, put):
    cluster = make_hosts(2)
    sandbox.write("a.sh", "echo original $(cat data/shard); [ $WORLD_SIZE = 2 ] || sleep 600")
    (sandbox.cwd / "data").symlink_to("/only/on/the/head")
    for host in cluster:
        put(host, {"data/shard": str(host)})
    cluster["n2"].stop_sshd()
    options = ["--nodes", "1:2", "--heartbeat-timeout", "3s", "--sync"]
    job = muster.start("run", "-H", "n1,n2", *options, "sh", "a.sh")
    job.wait_for("original n1")
    sandbox.write("a.sh", "echo edited")
    cluster["n2"].start_sshd()
    assert job.wait().tasks["worker:1"] == ["original n2"]


def test_the_launcher_uploads_each_byte_once_and_a_firewall_only_costs_more(
    make_hosts, muster, sandbox
):
    cluster = make_hosts(4)
    check = add_noise(sandbox, 4)

    def megabytes_uploaded():
        before = bytes_sent(cluster.head)
        job = muster("run", "-H", cluster.names, "--sync", *check)
        assert list(job.tasks.values()) == [["whole"]] * 4
        return (bytes_sent(cluster.head) - before) / MEGABYTE

    assert 4 < megabytes_uploaded() < 5
    sandbox.write("0.txt", "an edit")
    for host in cluster:
        shutil.rmtree(host.path(sandbox.cwd) / ".muster/idle")
    assert megabytes_uploaded() < 1.5
    for host in cluster:
        shutil.rmtree(host.path(sandbox.cwd) / ".muster")
        host.firewall(f"ip saddr != {cluster.head.address} drop")
    assert 16 < megabytes_uploaded() < 18


def test_an_interrupted_transfer_shows_its_progress_and_is_never_run(make_hosts, muster, sandbox):
    cluster = make_hosts(2)
    check = add_noise(sandbox, 4)
    cluster.head.limit_rate("2mbit")
    job = muster.start("run", "-H", "n1,n2", "--sync", *check)
    job.wait_for(r"sending the code to 2 hosts: \d+%")
    job.popen.terminate()
    cluster.head.limit_rate(None)
    assert job.wait(143).out == ""
    assert list(muster("rerun").tasks.values()) == [["whole"]] * 2
    for host in cluster:
        assert sorted(os.listdir(host.path(sandbox.cwd) / ".muster")) == [
            ".gitignore",
            "cache",
            "idle",
        ]


def test_a_host_that_cannot_hold_the_snapshot_is_named(make_hosts, muster, sandbox):
    host = make_hosts(1)["n1"]
    check = add_noise(sandbox, 2)
    host.configure("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", sandbox.cwd)
    job = muster("run", "-H", "n1", "--sync", *check, code=125)
    job.wait_for(r"n1.*cannot put the snapshot into .*No space left on device")
    assert job.out == ""


def test_outputs_reach_another_file_system_as_an_ordinary_user(make_cluster, muster, sandbox):
    cluster = make_cluster(1)
    sandbox.write("logs/.gitkeep", "")
    muster.shell = cluster.log_in_as_ann()
    cluster["n1"].configure("mount", "-t", "tmpfs", "tmpfs", sandbox.cwd / "logs")
    muster("run", "-H", "n1", "--sync", "sh", "-c", "mkdir logs/a; echo 1 >logs/a/b; chmod 0 logs")
    assert (cluster["n1"].path(sandbox.cwd) / "logs/a/b").read_text() == "1\n"
