"""What signals to `muster run` do to its job."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.delays import suspend

# Prints each signal that it gets, and ends when the file `done` appears. Each line is one write,
# because a terminal shows an unfinished line, and then shows it again.
LISTENER = """
    #!/usr/bin/python3
    import os, signal

    watched = [signal.Signals[f"SIG{name}"] for name in ("TERM", "INT", "HUP", "USR1", "USR2")]
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    os.write(1, b"ready\\n")
    while not os.path.exists("done"):
        if info := signal.sigtimedwait(watched, 0.02):
            os.write(1, signal.Signals(info.si_signo).name.encode() + b"\\n")
"""


@pytest.fixture
def listen(muster, sandbox):
    sandbox.write("listener", LISTENER)

    def start(*options, how=muster.start, **popen):
        job = how("run", "-n", 2, "--grace", "10m", *options, "./listener", **popen)
        job.wait_for(r" ready\r?$", count=2)
        return job

    return start


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_stop_signal_reaches_each_task_once_and_they_get_their_grace(listen, tmp_path, number):
    job = listen()
    job.signal(number)
    job.wait_for(rf"\] {number.name}", count=2)
    (tmp_path / "done").touch()
    job.wait(128 + number)
    assert job.tasks == {task: ["ready", number.name] for task in ("worker:0", "worker:1")}
    assert f"by {number.name}" in job.err.splitlines()[-1]


def test_user_signals_are_relayed_and_the_job_carries_on(listen, tmp_path):
    job = listen()
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        job.signal(number)
        job.wait_for(number.name, count=2)
    (tmp_path / "done").touch()
    assert job.wait(0).tasks["worker:1"] == ["ready", "SIGUSR1", "SIGUSR2"]


def test_a_mapped_signal_acts_as_the_other(listen, tmp_path):
    job = listen("--map-signal", "USR1=TERM", "--map-signal", "HUP=USR2")
    job.signal(signal.SIGHUP)
    job.wait_for(r"\] SIGUSR2", count=2)
    job.signal(signal.SIGUSR1)
    job.wait_for(r"\] SIGTERM", count=2)
    (tmp_path / "done").touch()
    assert job.wait(143).tasks["worker:0"] == ["ready", "SIGUSR2", "SIGTERM"]


def test_a_repeated_sigterm_does_not_cut_the_grace_short(listen, tmp_path):
    job = listen("--finalizer", "echo code $MUSTER_EXIT_CODE")
    job.signal(signal.SIGTERM)
    job.wait_for(r"\] SIGTERM", count=2)
    job.signal(signal.SIGTERM)
    wait_until(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{job.pid}/status").read_text())
    (tmp_path / "done").touch()
    assert job.wait(143).tasks["worker:0"] == ["ready", "SIGTERM", "code 0"]


def test_an_inherited_ignore_is_respected(listen, tmp_path):
    job = listen(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    job.signal(signal.SIGHUP)
    job.signal(signal.SIGUSR1)
    job.wait_for("SIGUSR1", count=2)
    (tmp_path / "done").touch()
    assert job.wait(0).tasks["worker:0"] == ["ready", "SIGUSR1"]


def test_ctrl_c_stops_then_kills_the_tasks_then_their_finalizers(listen, muster, sandbox):
    terminal = listen("--finalizer", "echo after $MUSTER_EXIT_CODE; sleep 999", how=muster.terminal)
    terminal.type("\x03")
    terminal.wait_for(" SIGINT\r", count=2)
    terminal.type("\x03")
    terminal.wait_for("after 137", count=2)
    terminal.type("\x03")
    terminal.wait(130)
    assert not sandbox.processes()


@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.STDOUT], ids=["apart", "too"])
def test_a_signal_ends_run_though_its_stdout_is_blocked(muster, sandbox, tmp_path, stderr):
    task = "seq 300000; touch printed; sleep 999"
    job = muster.start("run", "sh", "-c", task, stdout=subprocess.PIPE, stderr=stderr)
    wait_until((tmp_path / "printed").exists)
    job.signal(signal.SIGTERM)
    job.wait(143)
    assert not sandbox.processes()
    assert muster("logs", "--raw").out.endswith("\n300000\n")


def test_signals_to_the_whole_process_group_arrive_once(listen, tmp_path):
    job = listen()
    os.killpg(job.pid, signal.SIGUSR1)
    job.wait_for("SIGUSR1", count=2)
    os.killpg(job.pid, signal.SIGTERM)
    job.wait_for(r"\] SIGTERM", count=2)
    (tmp_path / "done").touch()
    assert job.wait(143).tasks["worker:1"] == ["ready", "SIGUSR1", "SIGTERM"]


def test_enough_ctrl_c_ends_run_though_its_supervisor_hangs(listen, sandbox):
    job = listen()
    (supervisor,) = [proc for proc in sandbox.processes() if proc.name == "muster-run"]
    suspend(supervisor.pid)
    wait_until(lambda: job.signal(signal.SIGINT) or job.code is not None)
    assert "to stop by itself" in job.wait(130).err
    supervisor.kill(signal.SIGCONT)
    (sandbox.cwd / "done").touch()
