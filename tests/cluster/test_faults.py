"""Seeded faults in real processes on three hosts, two at once in each round.

Whatever happens, the job must end, leave no process, run each finalizer once, and never run two
attempts at once. Its exit status must be one that the faults explain, and 0 if they were all
shorter than the time-outs. A round's seed is in its name. MUSTER_ROUNDS=200 runs more.
"""

import collections
import contextlib
import errno
import os
import random
import resource
import shutil
import signal
import time

import pytest

from harness import ANY, need_program, procfs, wait_until

TASK = """
    #!/bin/bash
    cd "$RECORDS"
    # The lock is held for as long as any process of the attempt lives, the detached one too.
    exec 9>>"lock.$MUSTER_ATTEMPT"
    flock --shared 9
    for ((old = 0; old < MUSTER_ATTEMPT; old++)); do
      flock probing flock --nonblock "lock.$old" true || touch "busy.$old"
    done
    echo "$MUSTER_ATTEMPT.$RANK" >>began
    setsid sh -c 'while :; do echo $MUSTER_ATTEMPT >>ledger; sleep 0.3; done' &
    ((RANK % 3)) || trap '' TERM
    until [[ -e over ]]; do
      echo "$MUSTER_ATTEMPT" >>ledger
      [[ -e loud ]] && printf '%5000s\\n' loud
      echo "working $((step++))"
      sleep 0.1
    done
    echo "$MUSTER_ATTEMPT.$RANK" >>finished
"""
FINALIZER = 'echo finalizing; echo "$MUSTER_ATTEMPT.$RANK" >>"$RECORDS/finalized"'
HOSTS, PER_HOST = 3, 2
TASKS = HOSTS * PER_HOST
TIMEOUTS = ("--heartbeat-timeout", "6s", "--reconnect-window", "10s", "--register-timeout", "30s")
# How long the faults last, in seconds: well below the time-outs, past the first, or past both.
DURATIONS = (0.2, 0.5, 1.2, 8, 12)
# On a busy machine, faults last longer than planned. Up to this, they must do no harm.
LONGEST_BRIEF = 3
GAVE_UP, CANNOT_RUN = 125, 126
TASK_KILLED, COMMAND_KILLED = 128 + signal.SIGKILL, -signal.SIGKILL
AGENT_NAMES = ("muster", "muster-agent")

FAULTS = [
    *(("kill", victim) for victim in ("task", "keeper", "agent", "ssh", "launcher", "serving")),
    ("kill", "agent and keeper"),
    *(("pause", victim) for victim in ("task", "agent", "launcher", "serving")),
    *(("hang", directory) for directory in ("state", "tmp", "work")),
    ("cut", "network"),
    ("thin", "link"),
    ("fill", "disk"),
    ("clean", "directories"),
    ("exhaust", "processes"),
]


def serve(server, head):
    """As server.up(), for a state directory that only the head has mounted."""
    server.process = server.owner.start("serve", "--listen", server.address)
    wait_until(lambda: server("jobs", code=ANY).code == 0 or server.process.code, "the server")
    assert server.process.code is None
    return head.path(server.ticket).read_text()


class Round:
    """One job, started in one of the three ways, and what can be done to it.

    Each fault is a method that begins it, and leaves on `self.endings` what ends it.
    """

    def __init__(self, seed, make_cluster, muster, sandbox):
        self.random = random.Random(seed)
        first = FAULTS[seed % len(FAULTS)]
        self.faults = [first, self.random.choice([one for one in FAULTS if one != first])]
        self.random.shuffle(self.faults)
        self.mode = self.random.choice(["embedded", "standing", "joins"])
        self.spares = 0 if self.mode == "joins" else self.random.randint(0, 1)
        self.restarts = self.random.randint(0, 2)

        self.work = sandbox.cwd
        self.tmp, self.records, self.disk = (sandbox.root / n for n in ("tmp", "records", "disk"))
        for directory in (self.tmp, self.records, self.disk):
            directory.mkdir(exist_ok=True)
            directory.chmod(0o1777)
        sandbox.write("task", TASK)
        self.cluster = make_cluster(HOSTS + self.spares, sshd=f"SetEnv TMPDIR={self.tmp}")
        self.cluster.head.configure("mount", "-t", "tmpfs", "-o", "size=24m", "none", self.disk)
        self.state = self.disk / "states"
        self.cluster.head.configure("mkdir", "-m", "777", self.state)
        # No limit on processes holds for root.
        self.ann = self.cluster.log_in_as_ann() if ("exhaust", "processes") in self.faults else None
        self.muster = muster.on(self.ann or self.cluster.head).with_env(
            MUSTER_STATE_DIR=self.state / "state", TMPDIR=self.tmp, RECORDS=self.records
        )
        self.mounts = {
            name: self.host_of(name).stallable_mount(getattr(self, name))
            for action, name in self.faults
            if action == "hang"
        }

        self.server = None
        self.endings = contextlib.ExitStack()
        self.killed_fronts = set()
        self.replacements = []
        # The exit status that each fault explains. A restart mends those of the first list.
        self.task_failures = []
        self.host_failures = []
        self.missed_finalizers = 0
        # The same, should the faults outlast the time-outs.
        self.failures_if_long = []
        self.missed_if_long = 0

    def __str__(self):
        return f"{self.faults}, {self.mode}, {self.spares} spares, {self.restarts} restarts"

    def any_host(self):
        return self.random.choice(self.cluster.hosts[:HOSTS])

    def host_of(self, directory):
        return self.cluster.head if directory == "state" else self.any_host()

    def start(self):
        self.options = [
            *("--per-host", PER_HOST, "--max-restarts", self.restarts, "--grace", "1s", *TIMEOUTS),
            *("--finalizer", FINALIZER, "--", "./task"),
        ]
        if self.mode != "embedded":
            self.server = self.muster.serve(up=False)
            ticket = self.records / "ticket"
            ticket.write_text(serve(self.server, self.cluster.head))
            self.options = ["--ticket", ticket, *self.options]
        if self.mode == "joins":
            self.fronts = [self.join(host) for host in self.cluster]
        else:
            hosts = ("-H", self.cluster.names, "--spares", self.spares)
            self.fronts = [self.muster.start("run", *hosts, *self.options)]

    def join(self, host):
        place = (
            "--run-id",
            "only",
            "--nodes",
            HOSTS,
            "--node-rank",
            self.cluster.hosts.index(host),
        )
        return self.muster.on(self.ann.on(host) if self.ann else host).join(
            "j", *place, *self.options
        )

    def lines(self, name):
        path = self.records / name
        return path.read_text().split() if path.exists() else []

    def suffer(self):
        """Begins both faults, lets them last together, and ends them."""
        began = time.monotonic()
        with self.endings:
            for action, victim in self.faults:
                getattr(self, action)(victim)
                time.sleep(self.random.uniform(0, 0.3))
            time.sleep(self.random.choice(DURATIONS))
        if self.server and ("kill", "serving") in self.faults:
            self.server.process.wait(COMMAND_KILLED)
            serve(self.server, self.cluster.head)
        self.long = time.monotonic() - began > LONGEST_BRIEF
        if self.long:
            self.host_failures += self.failures_if_long
            self.missed_finalizers += self.missed_if_long

    def pick(self, hosts, wanted):
        found = [proc for proc in self.cluster.processes(*hosts) if wanted(proc)]
        return self.random.choice(found) if found else None

    def task(self):
        keepers = {proc.pid for proc in self.cluster.processes() if proc.name == "task-keeper"}
        return self.pick(self.cluster, lambda proc: proc.name == "task" and proc.parent in keepers)

    def keeper(self, *hosts):
        hosts = hosts or self.cluster
        agents = {proc.pid for proc in self.cluster.processes(*hosts) if proc.name in AGENT_NAMES}
        return self.pick(hosts, lambda proc: proc.name == "task-keeper" and proc.parent in agents)

    def agent(self):
        return self.pick(self.cluster.hosts[:HOSTS], lambda proc: proc.name in AGENT_NAMES)

    def ssh(self):
        return self.pick([self.cluster.head], lambda proc: proc.name == "ssh")

    def launcher(self):
        pids = {front.pid for front in self.fronts}
        return self.pick([], lambda proc: proc.pid in pids)

    def serving(self):
        pid = self.server and self.server.process.pid
        return self.pick([], lambda proc: proc.pid == pid if pid else proc.name == "muster-run")

    def kill(self, victim):
        if victim == "agent and keeper":
            self.kill_agent_and_keeper()
        elif proc := getattr(self, victim)():
            proc.kill()
            self.missed_finalizers += victim == "keeper"
            self.killed_fronts |= {front for front in self.fronts if front.pid == proc.pid}
            if victim in ("task", "keeper"):
                self.task_failures.append(TASK_KILLED if victim == "task" else GAVE_UP)
            elif victim == "serving" and self.server:
                self.failures_if_long.append(GAVE_UP)
            else:
                self.host_failures.append(GAVE_UP)

    def kill_agent_and_keeper(self):
        host = self.any_host()
        if not (keeper := self.keeper(host)):
            return
        procfs.kill_together([p for p in host.processes() if p.pid in (keeper.pid, keeper.parent)])
        self.missed_finalizers += 1
        self.host_failures.append(GAVE_UP)
        self.killed_fronts |= {front for front in self.fronts if front.pid == keeper.parent}
        # A scheduler would start another join, and only that can clear a new process group.
        if self.mode == "joins":
            self.endings.callback(lambda: self.replacements.append(self.join(host)))

    def pause(self, victim):
        if proc := getattr(self, victim)():
            proc.kill(signal.SIGSTOP)
            self.endings.callback(proc.kill, signal.SIGCONT)
            # What `run` leaves in the foreground only watches the job.
            viewer = victim == "launcher" and self.mode != "joins"
            if victim != "task" and not viewer:
                self.failures_if_long.append(GAVE_UP)

    def hang(self, directory):
        self.mounts[directory].hang()
        self.endings.callback(self.mounts[directory].heal)
        if directory != "state":
            self.missed_if_long += PER_HOST

    def cut(self, _):
        host = self.random.choice([self.cluster.head, *self.cluster])
        host.firewall("drop", "drop")
        self.endings.callback(host.firewall)
        self.failures_if_long.append(GAVE_UP)

    def thin(self, _):
        host = self.any_host()
        host.limit_rate("500kbit")
        self.endings.callback(host.limit_rate, None)
        (self.records / "loud").touch()
        self.endings.callback((self.records / "loud").unlink)

    def fill(self, _):
        filler = self.cluster.head.path(self.disk / "filler")
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            filler.write_bytes(bytes(25 << 20))
        self.endings.callback(filler.unlink)

    def clean(self, _):
        for scratch in self.tmp.iterdir():
            shutil.rmtree(scratch, ignore_errors=True)
        if "state" not in self.mounts:
            for socket in self.cluster.head.path(self.state).rglob("socket"):
                socket.unlink(missing_ok=True)

    def exhaust(self, _):
        """Leaves Muster's processes on a host no room for another process or thread."""

        def set_limit(procs, limit):
            # A process may have ended meanwhile.
            script = f'for pid; do prlimit --pid "$pid" --nproc={limit}: || true; done'
            self.ann.run("sh", "-c", script, "sh", *(proc.inner_pid for proc in procs))

        host = self.random.choice([self.cluster.head, *self.cluster.hosts[:HOSTS]])
        started = len(self.lines("began")) >= TASKS
        own = [p for p in host.processes() if p.name in (*AGENT_NAMES, "task-keeper", "muster-run")]
        set_limit(own, 1)
        self.endings.callback(set_limit, own, resource.getrlimit(resource.RLIMIT_NPROC)[0])
        # Tasks that run go on, but nothing can start.
        if not started or any(action == "kill" for action, _ in self.faults):
            self.host_failures += [CANNOT_RUN, GAVE_UP]
        if any(action in ("pause", "cut") for action, _ in self.faults):
            self.failures_if_long.append(CANNOT_RUN)
        self.missed_if_long += PER_HOST

    def right_statuses(self, running):
        """With what the commands may exit. `running`: the faults came after all tasks began."""
        if self.host_failures:
            return {0, *self.host_failures, *self.task_failures}
        if len(self.task_failures) <= self.restarts:
            return {0}
        # Two faults may hit one attempt, an early one may hit a keeper that has no task yet, and a
        # sick host gives way to a spare without a restart.
        certain = running and self.restarts == 0 and self.spares == 0
        return {*self.task_failures} | (set() if certain else {0})


@pytest.mark.parametrize("seed", range(int(os.environ.get("MUSTER_ROUNDS", len(FAULTS)))))
def test_a_job_ends_cleanly_whatever_happens(make_cluster, muster, sandbox, seed):
    need_program("bindfs")
    job = Round(seed, make_cluster, muster, sandbox)
    print(job)
    job.start()
    running = job.random.random() < 0.8
    if running:
        wait_until(lambda: len(job.lines("began")) >= TASKS, "the tasks to begin")
    else:
        time.sleep(job.random.uniform(0, 0.5))
    job.suffer()
    (job.records / "over").touch()

    codes = {front.wait(ANY).code for front in job.fronts if front not in job.killed_fronts}
    assert all(front.wait(ANY).code == COMMAND_KILLED for front in job.killed_fronts)
    for replacement in job.replacements:
        replacement.wait(ANY)
    assert codes <= job.right_statuses(running)
    if running and ("kill", "agent") in job.faults and job.restarts == job.spares == 0:
        assert 0 not in codes
    spared = {job.server.process.pid} if job.server else set()
    wait_until(lambda: {proc.pid for proc in job.cluster.processes()} <= spared, "no orphan")

    ledger = [int(attempt) for attempt in job.lines("ledger")]
    assert ledger == sorted(ledger), "two attempts ran at once"
    # Past the time-outs, an old task may still be there, but only frozen or dying.
    assert job.long or not list(job.records.glob("busy.*")), "an old attempt lived on"
    finalized = collections.Counter(job.lines("finalized"))
    assert max(finalized.values(), default=1) == 1
    missed = set(job.lines("began")) - set(finalized)
    assert len(missed) <= job.missed_finalizers
    if missed and job.task_failures == [GAVE_UP] and not job.host_failures and not job.long:
        assert all("its keeper was killed" in front.err for front in job.fronts)
    if 0 in codes:
        last = max(int(name.split(".")[0]) for name in job.lines("began"))
        tasks = {f"{last}.{rank}" for rank in range(TASKS)}
        assert tasks <= set(job.lines("finished")) & set(finalized)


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
