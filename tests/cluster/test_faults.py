"""Seeded faults in real processes on three hosts.

Whatever happens, the job must end, leave no process, run each finalizer once, and never run two
attempts at once. Its exit status must be one that the faults explain, and 0 if they were all
shorter than the time-outs. A round's seed is in its name. MUSTER_ROUNDS=200 runs more.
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
# How long a fault lasts, in seconds: well below the time-outs, past the first, or past both.
TIMEOUTS = ("--heartbeat-timeout", "6s", "--reconnect-window", "10s", "--register-timeout", "20s")
BRIEF, LONG = (0.2, 0.5, 1.2), (8, 12)
GAVE_UP, TASK_KILLED, COMMAND_KILLED = 125, 128 + signal.SIGKILL, -signal.SIGKILL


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
        self.restarts = self.random.randint(0, 2)
        # The exit status that each fault explains. A restart mends those of the first list.
        self.task_failures = []
        self.host_failures = []
        self.killed_fronts = set()

    def start(self, mode):
        options = [
            *("--per-host", 2, "--max-restarts", self.restarts, "--grace", "1s", *TIMEOUTS),
            *("--finalizer", FINALIZER, "--", "./task"),
        ]
        self.mode = mode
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

    def linger(self, harmless=False):
        """Lets a fault last. Past the time-outs, one that is not `harmless` may lose a host."""
        seconds = self.random.choice(BRIEF + LONG)
        time.sleep(seconds)
        if seconds in LONG and not harmless:
            self.host_failures.append(GAVE_UP)

    def pick(self, hosts, wanted):
        found = [proc for proc in self.cluster.processes(*hosts) if wanted(proc)]
        return self.random.choice(found) if found else None

    def task(self):
        keepers = {proc.pid for proc in self.cluster.processes() if proc.name == "task-keeper"}
        return self.pick(self.cluster, lambda proc: proc.name == "task" and proc.parent in keepers)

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
            self.killed_fronts |= {front for front in self.fronts if front.pid == proc.pid}
            if victim in ("task", "keeper"):
                self.task_failures.append(TASK_KILLED if victim == "task" else GAVE_UP)
            else:
                self.host_failures.append(GAVE_UP)

    def pause(self, victim):
        if proc := getattr(self, victim)():
            proc.kill(signal.SIGSTOP)
            # What `run` leaves in the foreground only watches the job.
            viewer = victim == "launcher" and self.mode != "joins"
            self.linger(harmless=victim == "task" or viewer)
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
        self.linger(harmless=True)
        filler.unlink()

    def right_statuses(self, running):
        """With what the commands may exit. `running`: the faults came after all tasks began."""
        if self.host_failures:
            return {0, *self.host_failures, *self.task_failures}
        if len(self.task_failures) <= self.restarts:
            return {0}
        # Two faults may hit one attempt, and an early one a keeper that has no task yet.
        certain = running and self.restarts == 0
        return {*self.task_failures} | (set() if certain else {0})


FAULTS = [
    *(("kill", victim) for victim in ("task", "keeper", "agent", "ssh", "launcher", "serving")),
    *(("pause", victim) for victim in ("task", "agent", "launcher", "serving")),
    ("cut", "network"),
    ("fill", "disk"),
]
# No host is spare, so a job cannot go on without one of its agents.
FATAL = [("kill", "agent"), ("kill", "launcher")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MUSTER_ROUNDS", len(FAULTS)))))
def test_a_job_ends_cleanly_whatever_happens(cluster, muster, sandbox, seed):
    sandbox.write("task", TASK)
    job = Round(seed, cluster, muster)
    job.start(job.random.choice(["embedded", "standing", "joins"]))
    running = job.random.random() < 0.8
    if running:
        wait_until(lambda: len(job.lines("began")) >= TASKS, "the tasks to begin")
    else:
        time.sleep(job.random.uniform(0, 0.5))
    faults = [FAULTS[seed % len(FAULTS)], *job.random.sample(FAULTS, job.random.randint(0, 1))]
    for action, victim in faults:
        getattr(job, action)(victim)
    sandbox.write("over", "")

    codes = {front.wait(ANY).code for front in job.fronts if front not in job.killed_fronts}
    assert all(front.wait(ANY).code == COMMAND_KILLED for front in job.killed_fronts)
    assert codes <= job.right_statuses(running), f"after {faults}"
    if running and len(faults) == 1 and faults[0] in FATAL:
        assert 0 not in codes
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
