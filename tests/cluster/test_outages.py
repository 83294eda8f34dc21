"""Outages, thin links and takeovers, with real processes on a network that can be cut.

MUSTER_OUTAGE=120 cuts the launcher off for that many seconds, under the default time-outs.
"""

import os
import random
import re
import time

import pytest

from harness import wait_until
from harness.procfs import is_stopped

# Every task notes each step in one shared file, and prints it.
STEPPER = """
    #!/bin/bash
    trap 'echo "$MUSTER_ATTEMPT $(uname -n)" >>stopped; exit 1' TERM
    until [[ -e over ]]; do
      echo "$MUSTER_ATTEMPT $(uname -n)" >>steps
      echo "step $((step++))"
      sleep 0.1
    done
    echo "$step steps"
"""
QUICK = ("--heartbeat-timeout", "2s")
SERVERS = pytest.mark.parametrize("standing", [False, True], ids=["embedded", "standing"])


class Job:
    """`muster run` of the stepper, once `tasks` of its tasks run."""

    def __init__(self, muster, sandbox, standing, *options, tasks):
        self.sandbox = sandbox
        self.muster = muster.serve() if standing else muster
        ticket = ("--ticket", self.muster.ticket) if standing else ()
        self.run = muster.start("run", *ticket, *options, sandbox.write("stepper", STEPPER))
        self.run.wait_for(r"\] step 3$", tasks)

    def notes(self, name="steps"):
        path = self.sandbox.cwd / name
        return path.read_text().splitlines() if path.exists() else []

    def await_steps(self, note, count=1):
        before = self.notes().count(note)
        wait_until(lambda: self.notes().count(note) >= before + count, f"steps of {note}")

    def finish(self):
        """Lets the job succeed, and checks that no step of an attempt followed one of the next."""
        self.sandbox.write("over", "")
        self.run.wait()
        attempts = [int(note.split()[0]) for note in self.notes()]
        assert attempts == sorted(attempts), "two attempts ran at once"

    def check_whole_log(self, tasks):
        assert len(self.run.tasks) == tasks
        for *steps, total in self.run.tasks.values():
            assert steps == [f"step {i}" for i in range(int(total.split()[0]))]


def frozen(host):
    return any(proc.name == "stepper" and is_stopped(proc.pid) for proc in host.processes())


def part(group, others):
    """Drops what each side gets from the other."""
    for side, rest in ((group, others), (others, group)):
        for host in side:
            host.firewall(f"ip saddr {{ {', '.join(one.address for one in rest)} }} drop")


@pytest.fixture
def cluster(cluster):
    """A login on a host that is cut off outlives the job, since its sshd hears nothing."""
    yield cluster
    for host in cluster:
        for proc in host.processes():
            if proc.name == "sshd":
                proc.kill()


@SERVERS
def test_an_outage_of_nine_tenths_of_the_timeout_loses_no_host(cluster, muster, sandbox, standing):
    # TCP tries again after 6.4 s, and then not before 12.8 s.
    options = ("-H", "n1,n2", "--heartbeat-timeout", "8s")
    job = Job(muster, sandbox, standing, *options, tasks=2)
    cluster["n2"].partition()
    cut_at = time.monotonic()
    silent = job.muster.wait_status(lambda status: status["hosts"][1].get("lost_at"))
    assert silent["hosts"][1]["lost_at"] > silent["hosts"][1]["last_heard_at"] + 8
    time.sleep(max(cut_at + 7.2 - time.monotonic(), 0))
    cluster["n2"].heal()
    job.muster.wait_status(lambda status: not status["hosts"][1].get("lost_at"))
    job.finish()
    job.check_whole_log(2)


def test_a_thin_link_full_of_output_loses_no_host_and_no_line(make_cluster, muster, sandbox):
    cluster = make_cluster(2)
    for host in cluster:
        host.limit_rate("500kbit")
    options = ("--heartbeat-timeout", "3s", "--reconnect-window", "4s", "--stall-timeout", "20s")
    # Random text, so that compression does not make the link wide enough.
    lines = [random.Random(number).randbytes(40).hex() for number in range(10000)]
    job = muster("run", "-H", "n1,n2", *options, "cat", sandbox.write("text", "\n".join(lines)))
    assert job.tasks == {"worker:0": lines, "worker:1": lines}


@SERVERS
@pytest.mark.parametrize("active", [1, 2])
def test_a_spare_takes_over_without_waiting_for_the_window(
    cluster, muster, sandbox, standing, active
):
    hosts = ("-H", ",".join(host.name for host in cluster.hosts[: active + 1]), "--spares", 1)
    job = Job(muster, sandbox, standing, *hosts, *QUICK, "--reconnect-window", "1h", tasks=active)
    cluster["n1"].partition()
    job.await_steps(f"1 n{active + 1}", 3)
    assert frozen(cluster["n1"])
    cluster["n1"].heal()
    wait_until(lambda: "stepper" not in {proc.name for proc in cluster["n1"].processes()})
    job.finish()
    assert "0 n1" not in job.notes("stopped"), "a stale task could have saved a checkpoint"


def test_witnesses_dismiss_a_host_that_only_the_server_has_lost(cluster, muster, sandbox):
    options = ("-H", cluster.names, "--spares", 1, *QUICK, "--reconnect-window", "1h")
    job = Job(muster, sandbox, False, *options, tasks=2)
    part([cluster["n1"]], [cluster.head])
    job.await_steps("1 n3", 3)
    assert frozen(cluster["n1"])
    cluster["n1"].firewall()
    cluster.head.firewall()
    job.finish()


def test_hosts_that_are_lost_together_are_awaited_for_the_window(cluster, muster, sandbox):
    limits = (*QUICK, "--reconnect-window", "8s", "--grace", 0)
    options = ("-H", cluster.names, "--nodes", "1:2", "--spares", 1, *limits)
    job = Job(muster, sandbox, False, *options, tasks=2)
    part(cluster.hosts[:2], [cluster.head, cluster["n3"]])
    job.muster.wait_status(lambda status: status.get("takeover"))
    shown = job.muster("status").out
    assert re.search(r"waits up to \S+ more, until the tasks on n[12] .* its witness n[12]", shown)
    assert re.search(r"lost hosts: n1 \(last heard \S+ ago\)", shown)
    job.await_steps("0 n1", 3)
    job.await_steps("1 n3", 3)
    job.finish()


def test_a_firewall_between_agents_only_makes_takeover_slower(cluster, muster, sandbox):
    for host in cluster:
        host.firewall("meta l4proto udp drop")
    limits = (*QUICK, "--reconnect-window", "6s", "--grace", "1s")
    job = Job(muster, sandbox, True, "-H", cluster.names, "--spares", 1, *limits, tasks=2)
    cluster["n1"].partition()
    job.run.wait_for("waiting up to .* n1 .* not known to reach another agent by UDP")
    job.await_steps("1 n3", 3)
    job.finish()
    assert "0 n1" in job.notes("stopped")


def test_strangers_datagrams_get_no_answer(cluster, muster, sandbox):
    options = ("-H", "n1,n2", "--port-range", "7100-7110", "--max-restarts", 1)
    job = Job(muster, sandbox, False, *options, tasks=2)
    assert ":7100 " in cluster["n1"].run("ss", "-Hlun").out
    stranger = """if True:
        import socket
        one = socket.socket(type=socket.SOCK_DGRAM)
        one.connect(("n1", 7100))
        one.settimeout(1)
        for size in (0, 1, 32, 34, 300, 9000):
            one.send(b"\\x18\\x7f"[:size].ljust(size, b"x"))
        one.recv(1)
    """
    assert "TimeoutError" in cluster["n3"].run("/usr/bin/python3", "-c", stranger, code=1).err
    job.finish()


def test_frozen_tasks_are_thawed_if_their_attempt_is_still_on(cluster, muster, sandbox):
    job = Job(muster, sandbox, True, "-H", cluster.names, "--spares", 1, *QUICK, tasks=2)
    job.muster.kill()
    job.await_steps("0 n1", 40)
    assert not frozen(cluster["n1"])
    cluster["n1"].partition()
    wait_until(lambda: frozen(cluster["n1"]) and frozen(cluster["n2"]), "both to freeze")
    cluster["n1"].heal()
    job.muster.up()
    job.await_steps("0 n1", 3)
    job.finish()
    job.check_whole_log(2)


def test_a_job_that_cannot_move_keeps_its_grace(cluster, muster, sandbox):
    job = Job(muster, sandbox, False, "-H", "n1,n2", *QUICK, tasks=2)
    cluster["n2"].partition()
    assert "lost host n2" in job.run.wait(125).err
    wait_until(lambda: "0 n2" in job.notes("stopped"), "the stop signal")


@pytest.mark.parametrize("spares", [0, 1])
def test_tasks_step_on_while_the_launcher_is_cut_off(cluster, muster, sandbox, spares):
    seconds = int(os.environ.get("MUSTER_OUTAGE", 0))
    options = ("-H", cluster.names, "--spares", spares, *(() if seconds else QUICK))
    job = Job(muster, sandbox, False, *options, tasks=3 - spares)
    part([cluster.head], cluster.hosts)
    for _ in range(seconds or 6):
        job.await_steps("0 n1", 10)
        assert not any(frozen(host) for host in cluster)
    job.run.wait_for("the server's own network may be down")
    shown = job.muster("status").out
    assert re.search(r"silent hosts: n1 \(last heard \S+ ago\).* declared lost in \dm", shown)
    assert f"{3 - spares} unknown" in shown
    for host in (cluster.head, *cluster):
        host.firewall()
    job.run.wait_for("in touch with its hosts again")
    job.finish()
    job.check_whole_log(3 - spares)
    assert not job.notes("stopped")


def test_a_tasks_own_calls_wait_for_the_launcher_and_a_finalizers_do_not(cluster, muster, sandbox):
    task = 'echo up; until [ -e go ]; do sleep 0.05; done; touch calling; "$MUSTER_BIN" barrier b'
    finalizer = ("--finalizer", "printenv MUSTER_RECONNECT_WINDOW")
    run = muster.start("run", "-H", "n1,n2", *QUICK, *finalizer, "sh", "-c", task)
    run.wait_for(r"\] up", 2)
    cluster.head.firewall("meta l4proto tcp reject with icmpx host-unreachable")
    sandbox.write("go", "")
    run.wait_for("the server's own network may be down")
    assert (sandbox.cwd / "calling").exists()
    cluster.head.firewall()
    assert run.wait().tasks == {"worker:0": ["up", "0"], "worker:1": ["up", "0"]}
