"""The processes behind `muster run`: detaching, suspending and killing them."""

import os
import signal
import stat
import subprocess

import pytest

from harness import wait_until
from harness.delays import suspend, without_delay_notices

SLEEPER = ("sh", "-c", "setsid sleep 999 & echo up; sleep 999")
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def named(sandbox, name):
    (proc,) = [p for p in sandbox.processes() if p.name == name]
    return proc


def leftovers(muster, sandbox):
    """Sockets, tickets and scratch files."""
    files = [f for f in muster.state_dir.rglob("*") if f.name == "ticket" or f.is_socket()]
    return files + list((sandbox.root / "tmp").iterdir())


@pytest.mark.parametrize("code", [0, 3])
def test_nothing_of_the_job_is_left_when_run_returns(muster, sandbox, code):
    muster("run", "-n", 3, "sh", "-c", f"setsid sleep 999 & exit {code}", code=code)
    assert not sandbox.processes()
    assert not leftovers(muster, sandbox)


def test_a_quick_job_gets_no_word_from_muster(muster):
    assert without_delay_notices(muster("run", "true").err) == ""


def test_a_detached_job_keeps_none_of_the_callers_descriptors(muster, sandbox, tmp_path):
    reader, writer = os.pipe()
    job = muster("run", "--detach", "sh", "-c", f"{UNTIL_GO}; echo late", pass_fds=[writer])
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""
    (tmp_path / "go").touch()
    assert muster("logs", "-f", job.out.strip()).lines == ["[worker:0] late"]
    wait_until(lambda: not sandbox.processes())
    assert muster.status()["verdict"]["result"] == "SUCCEEDED"
    assert not leftovers(muster, sandbox)


def test_a_detached_job_outlives_its_terminal_and_can_be_stopped(muster, sandbox):
    sandbox.terminal("sh", "-c", "muster run --detach sleep 999; kill -HUP 0").wait(-signal.SIGHUP)
    muster.wait_status(lambda status: status["phase"] == "RUNNING")
    muster("stop")
    wait_until(lambda: not sandbox.processes())
    assert "SIGHUP" not in muster.status()["verdict"]["summary"]


@pytest.mark.names_hosts
def test_detach_reports_a_job_that_could_not_start(muster):
    job = muster("run", "--detach", "-H", "far", "--ssh-command", "false", "true", code=125)
    assert job.out == ""
    assert "far" in job.err


def test_a_suspended_run_does_not_stall_its_job(muster, tmp_path):
    job = muster.start("run", "sh", "-c", f"echo up; {UNTIL_GO}; seq 300000")
    job.wait_for(r"\] up")
    suspend(job.pid)
    (tmp_path / "go").touch()
    muster.wait_status(lambda status: status["phase"] == "ENDED")
    job.signal(signal.SIGCONT)
    assert len(job.wait(0).lines) == 300001


def test_a_blocked_stdout_does_not_stall_the_job_and_loses_nothing(muster):
    job = muster.start("run", "--raw", "seq", 1000000, stdout=subprocess.PIPE)
    muster.wait_status(lambda status: status["phase"] == "ENDED")
    assert job.popen.stdout.read().count(b"\n") == 1000000
    job.wait(0)


def test_closing_stdout_does_not_stop_the_job(muster, sandbox, tmp_path):
    job = sandbox.start("sh", "-c", f"muster run sh -c 'echo a; {UNTIL_GO}; echo b' | head -1")
    job.wait_for("stdout is closed, but the job goes on")
    (tmp_path / "go").touch()
    assert without_delay_notices(job.wait(0).err).count("\n") == 1
    assert muster("logs", "--raw").out == "a\nb\n"
    assert muster.status()["verdict"]["result"] == "SUCCEEDED"


def test_a_stdout_that_fails_does_not_stop_the_job(muster):
    with open("/dev/full", "w") as full:
        assert "No space left" in muster("run", "echo", "hi", stdout=full, code=125).err
    assert muster.status()["verdict"]["result"] == "SUCCEEDED"


def test_killing_run_stops_the_job(muster, sandbox, tmp_path):
    job = muster.start("run", "-n", 2, "--finalizer", "touch ended-$RANK", *SLEEPER)
    job.wait_for(r"\] up", count=2)
    job.kill()
    wait_until(lambda: not sandbox.processes())
    assert len(list(tmp_path.glob("ended-*"))) == 2
    assert "launcher died" in muster.status()["verdict"]["summary"]
    assert not leftovers(muster, sandbox)


@pytest.mark.parametrize("name", ["muster-run", "muster-agent"])
def test_run_reports_a_killed_helper_and_outwaits_the_tasks(muster, sandbox, tmp_path, name):
    options = ("--heartbeat-timeout", "10m", "--finalizer", "sleep 0.2; touch ended-$RANK")
    job = muster.start("run", "-n", 2, *options, *SLEEPER)
    job.wait_for(r"\] up", count=2)
    named(sandbox, name).kill()
    assert "was killed by SIGKILL" in job.wait(125).err
    assert not sandbox.processes()
    assert len(list(tmp_path.glob("ended-*"))) == 2
    assert not leftovers(muster, sandbox)


def test_sigterm_to_the_supervisor_stops_the_job(muster, sandbox):
    job = muster.start("run", *SLEEPER)
    job.wait_for(r"\] up")
    named(sandbox, "muster-run").kill(signal.SIGTERM)
    assert "by SIGTERM" in job.wait(143).err


def test_a_one_host_job_listens_only_on_a_private_socket(muster, sandbox):
    job = muster.start("run", *SLEEPER)
    job.wait_for(r"\] up")
    assert f"pid={named(sandbox, 'muster-run').pid}," not in sandbox.run("ss", "-Hltnp").out
    assert stat.S_IMODE(muster.state_dir.stat().st_mode) == 0o700


@pytest.mark.names_hosts
def test_a_dry_run_shows_the_allocation_without_ssh_and_leaves_no_job(muster):
    plan = muster("run", "--dry-run", "-H", "a:2,b:1", "--ssh-command", "false", "touch", "ran")
    rows = [row.split() for row in plan.out.splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == [("a", "worker:0-1"), ("b", "worker:2")]
    assert muster.jobs() == []


class TestOnAStandingServer:
    def test_the_job_runs_there(self, muster, server):
        job = muster(
            "run",
            "--ticket",
            server.ticket,
            "-n",
            2,
            "sh",
            "-c",
            "cat; exit $((RANK * 5))",
            code=5,
            input="",
        )
        assert f"--ticket {server.ticket}" in job.err
        assert server.status()["verdict"]["exit_code"] == 5
        assert muster.jobs() == []

    def test_the_variable_alone_does_not_choose_it(self, server):
        server("run", "true")
        assert server.jobs() == []

    def test_run_rides_out_a_restart_of_the_server(self, muster, server, tmp_path):
        job = muster.start(
            "run", "--ticket", server.ticket, "sh", "-c", f"echo a; {UNTIL_GO}; echo b"
        )
        job.wait_for(r"\] a")
        server.restart()
        (tmp_path / "go").touch()
        assert job.wait(0).tasks == {"worker:0": ["a", "b"]}

    @pytest.mark.parametrize("victim", ["run", "supervisor"])
    def test_killing_either_process_stops_the_job(self, muster, server, sandbox, victim):
        job = muster.start("run", "--ticket", server.ticket, *SLEEPER)
        job.wait_for(r"\] up")
        (job if victim == "run" else named(sandbox, "muster-run")).kill()
        status = server.wait_status(lambda status: status["phase"] == "ENDED")
        assert status["verdict"]["result"] == "STOPPED"
        wait_until(lambda: [p.pid for p in sandbox.processes()] == [server.process.pid])

    def test_a_dry_run_leaves_no_job(self, muster, server):
        assert (
            "worker:0-1"
            in muster("run", "--ticket", server.ticket, "--dry-run", "-n", 2, "true").out
        )
        assert server.jobs() == []

    def test_a_ticket_that_may_not_create_jobs_is_refused(self, muster, server, tmp_path):
        (tmp_path / "reader").write_text(server("ticket", "--read-only").out)
        assert "read-only" in muster("run", "--ticket", "reader", "touch", "ran", code=125).err
        assert not (tmp_path / "ran").exists()

    def test_a_missing_ticket_is_a_wrong_call(self, muster):
        assert "nowhere" in muster("run", "--ticket", "nowhere", "true", code=2).err
