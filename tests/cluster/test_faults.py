"""Seeded faults in real processes on three hosts.

Whatever happens, the job must end, leave no process, run each finalizer once, and never run two
attempts at once. A round's seed is in its name. MUSTER_ROUNDS=200 runs more.
"""

import collections
import contextlib
import errno
import os
import random
import signal
import time

import pytest

from harness import ANY, wait_until

TASK = """
    #!/bin/bash
    # The lock is held for as long as any process of the attempt lives, the detached one too.
    exec 9>>"lock.$MUSTER_ATTEMPT"
    flock --shared 9
    for ((old = 0; old < MUSTER_ATTEMPT; old++)); do
      flock probing flock --nonblock "lock.$old" true || touch "busy.$old"
    done
    echo "$MUSTER_ATTEMPT.$RANK" >>began
    setsid sleep 600 &
    ((RANK % 3)) || trap '' TERM
    until [[ -e over ]]; do echo "working $((step++))"; sleep 0.1; done
"""
FINALIZER = 'echo finalizing; echo "$MUSTER_ATTEMPT.$RANK" >>finalized'
TASKS = 6


def serve(server, head):
    """As server.up(), for a state directory that only the head has mounted."""
    server.process = server.owner.start("serve", "--listen", server.address)
    wait_until(lambda: server("jobs", code=ANY).code == 0 or server.process.code, "the server")
    assert server.process.code is None
    return head.path(server.ticket).read_text()


class Round:
    """One job, started in one of the three ways, and what can be done to it."""

    def __init__(self, seed, cluster, muster):
        self.random = random.Random(seed)
        self.cluster = cluster
        self.cwd = cluster.head.cwd
        self.disk = self.cwd.parent / "disk"
        self.disk.mkdir()
        cluster.head.configure("mount", "-t", "tmpfs", "-o", "size=24m", "none", self.disk)
        self.muster = muster.with_env(MUSTER_STATE_DIR=self.disk / "state")
        self.server = None
        self.keepers_killed = 0

    def start(self, mode):
        options = [
            *("--per-host", 2, "--max-restarts", self.random.randint(0, 2), "--grace", "1s"),
            *("--heartbeat-timeout", "4s", "--reconnect-window", "8s", "--register-timeout", "15s"),
            *("--finalizer", FINALIZER, "--", "./task"),
        ]
        ticket = []
        if mode != "embedded":
            self.server = self.muster.serve(up=False)
            self.cluster.sandbox.write("ticket", serve(self.server, self.cluster.head))
            ticket = ["--ticket", self.cwd / "ticket"]
        if mode == "joins":
            place = ("--run-id", "only", "--nodes", 3, "--node-rank")
            self.fronts = [
                self.muster.on(host).join("j", *ticket, *place, rank, *options)
                for rank, host in enumerate(self.cluster)
            ]
        else:
            self.fronts = [self.muster.start("run", *ticket, "-H", self.cluster.names, *options)]

    def lines(self, name):
        path = self.cwd / name
        return path.read_text().split() if path.exists() else []

    def linger(self):
        """How long a fault lasts: sometimes past the time-outs, and sometimes not."""
        time.sleep(self.random.choice([0.2, 1, 2, 6, 10]))

    def pick(self, hosts, wanted):
        found = [proc for proc in self.cluster.processes(*hosts) if wanted(proc)]
        return self.random.choice(found) if found else None

    def task(self):
        return self.pick(self.cluster, lambda proc: proc.name == "task")

    def keeper(self):
        return self.pick(self.cluster, lambda proc: proc.name == "task-keeper")

    def agent(self):
        return self.pick(self.cluster, lambda proc: proc.name in ("muster", "muster-agent"))

    def ssh(self):
        return self.pick([self.cluster.head], lambda proc: proc.name == "ssh")

    def launcher(self):
        pids = {front.pid for front in self.fronts}
        return self.pick([], lambda proc: proc.pid in pids)

    def serving(self):
        pid = self.server and self.server.process.pid
        return self.pick([], lambda proc: proc.pid == pid if pid else proc.name == "muster-run")

    def kill(self, victim):
        if victim == "serving" and self.server:
            self.server.kill()
            self.linger()
            serve(self.server, self.cluster.head)
        elif proc := getattr(self, victim)():
            proc.kill()
            self.keepers_killed += victim == "keeper"

    def pause(self, victim):
        if proc := getattr(self, victim)():
            proc.kill(signal.SIGSTOP)
            self.linger()
            proc.kill(signal.SIGCONT)

    def cut(self, _):
        host = self.random.choice([self.cluster.head, *self.cluster])
        host.firewall("drop", "drop")
        self.linger()
        host.firewall()

    def fill(self, _):
        filler = self.cluster.head.path(self.disk / "filler")
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            filler.write_bytes(bytes(25 << 20))
        self.linger()
        filler.unlink()


FAULTS = [
    *(("kill", victim) for victim in ("task", "keeper", "agent", "ssh", "launcher", "serving")),
    *(("pause", victim) for victim in ("task", "agent", "launcher", "serving")),
    ("cut", "network"),
    ("fill", "disk"),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MUSTER_ROUNDS", len(FAULTS)))))
def test_a_job_ends_cleanly_whatever_happens(cluster, muster, sandbox, seed):
    sandbox.write("task", TASK)
    job = Round(seed, cluster, muster)
    job.start(job.random.choice(["embedded", "standing", "joins"]))
    if job.random.random() < 0.8:
        wait_until(lambda: len(job.lines("began")) >= TASKS, "the tasks to begin")
    else:
        time.sleep(job.random.uniform(0, 0.5))
    faults = [FAULTS[seed % len(FAULTS)], *job.random.sample(FAULTS, job.random.randint(0, 1))]
    for action, victim in faults:
        getattr(job, action)(victim)
    sandbox.write("over", "")

    codes = {front.wait(ANY).code for front in job.fronts}
    spared = {job.server.process.pid} if job.server else set()
    wait_until(lambda: {proc.pid for proc in cluster.processes()} <= spared, "no orphan")

    assert not list(job.cwd.glob("busy.*")), "two attempts ran at once"
    finalized = collections.Counter(job.lines("finalized"))
    assert max(finalized.values(), default=1) == 1
    missed = set(job.lines("began")) - set(finalized)
    assert len(missed) <= job.keepers_killed
    if missed and len(faults) == 1:
        assert all("its keeper was killed" in front.err for front in job.fronts)
    if codes == {0}:
        last = max(int(name.split(".")[0]) for name in job.lines("began"))
        assert {f"{last}.{rank}" for rank in range(TASKS)} <= set(finalized)


def test_a_host_that_is_cut_off_is_named_and_stops_its_own_tasks(cluster, muster):
    limits = ("--heartbeat-timeout", "5s", "--grace", "1s")
    run = muster.start("run", "-H", cluster.names, *limits, "sh", "-c", "echo up; exec sleep 600")
    run.wait_for(r"\] up", 3)
    cluster["n2"].firewall("drop", "drop")
    assert "lost host n2 with worker:1" in run.wait(125).err
    # The login itself lasts until sshd finds its connection dead.
    wait_until(lambda: {proc.name for proc in cluster["n2"].processes()} <= {"sshd", "sh"})
    cluster["n2"].firewall()


def test_a_disk_that_stalls_holds_up_neither_heartbeats_nor_a_stop(cluster, muster, sandbox):
    image, disk = sandbox.root / "disk.img", sandbox.root / "disk"
    disk.mkdir()
    sandbox.run("mkfs.ext4", "-q", image, "64M")
    cluster.head.configure("mount", "-o", "loop", image, disk)
    server = muster.with_env(MUSTER_STATE_DIR=disk / "state").serve(up=False)
    serve(server, cluster.head)
    task = "echo up; until [ $RANK = 0 -a -e fail ]; do echo working; sleep 0.1; done; exit 3"
    options = ("--heartbeat-timeout", "4s", "--finalizer", "touch finalized.$RANK")
    join = server.join("j", "-n", 2, "--per-host", 2, *options, "sh", "-c", task)
    join.wait_for(r"\] up", 2)
    with contextlib.ExitStack() as stack:
        cluster.head.configure("fsfreeze", "--freeze", disk)
        stack.callback(cluster.head.configure, "fsfreeze", "--unfreeze", disk)
        change = server.start("broadcast", "--job", "j", "key")
        frozen_at = server.status()["now_at"]
        server.wait_status(lambda status: status["hosts"][0]["last_heard_at"] > frozen_at + 6)
        sandbox.write("fail", "")
        wait_until((sandbox.cwd / "finalized.1").exists)
        assert change.code is None
    change.wait()
    assert "worker:0" in join.wait(3).err
