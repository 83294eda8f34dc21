"""--on-end and `muster status --wait`."""

import os
import signal

import pytest

from harness import wait_until
from harness.delays import suspend, without_delay_notices

NOTE = 'echo "$MUSTER_JOB_NAME $MUSTER_RESULT $MUSTER_EXIT_CODE" >>ends'
LONG = ("sh", "-c", "echo up; exec sleep 600")


@pytest.fixture(params=["embedded", "standing"])
def jobs(request, muster):
    """It is `muster`, with `run`: the start of a command line that names the job j."""
    jobs = muster.serve() if request.param == "standing" else muster
    options = ["--ticket", jobs.ticket] if request.param == "standing" else []
    jobs.run = ("run", *options, "--name", "j")
    return jobs


def ends(sandbox):
    """What the command noted, once no process is left that could run it again."""
    wait_until((sandbox.cwd / "ends").exists)
    wait_until(lambda: all(proc.name != "muster-on-end" for proc in sandbox.processes()))
    return (sandbox.cwd / "ends").read_text().splitlines()


@pytest.mark.parametrize(
    ("options", "result", "code"),
    [
        ("-n 3 true", "succeeded", 0),
        ("-n 3 --max-restarts 2 false", "failed", 1),
        ("--detach pyton", "failed", 127),
        pytest.param(
            "--ssh-command false -H elsewhere true", "failed", 125, marks=pytest.mark.names_hosts
        ),
    ],
)
def test_it_has_run_once_when_run_returns(jobs, sandbox, options, result, code):
    jobs(*jobs.run, "--on-end", NOTE, *options.split(), code=code)
    assert (sandbox.cwd / "ends").exists()
    assert ends(sandbox) == [f"j {result} {code}"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_it_runs_after_a_signal_to_the_launcher_s_group(jobs, sandbox, how):
    run = jobs.start(*jobs.run, "--on-end", NOTE, *LONG)
    run.wait_for(r"\] up")
    os.killpg(run.pid, how)
    assert ends(sandbox) == [
        f"j stopped {128 + (signal.SIGTERM if how == signal.SIGKILL else how)}"
    ]


def test_it_runs_and_may_print_after_the_terminal_has_closed(muster, sandbox):
    master, slave = os.openpty()
    command = ["muster", "run", "--name", "j", "--on-end", f"echo bye && {NOTE}", *LONG]
    sandbox.start("setsid", "-wc", *command, stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    muster.wait_status(lambda status: status["phase"] == "RUNNING")
    os.close(master)
    assert ends(sandbox) == ["j stopped 129"]


def test_it_runs_when_a_detached_job_is_stopped_and_its_output_is_kept(jobs, sandbox):
    hook = f"muster logs; {NOTE}; exit 3"
    job = jobs(*jobs.run, "--detach", "--on-end", hook, *LONG).out.strip()
    waiter = jobs.start("status", "--wait", job)
    wait_until(lambda: jobs("logs", job).out)
    assert waiter.code is None and not (sandbox.cwd / "ends").exists()
    jobs("stop", job)
    assert "stopped with status 143" in waiter.wait(143).out
    assert ends(sandbox) == ["j stopped 143"]
    log = sandbox.cwd / jobs("status", job).out.split("--on-end is in ")[1].strip()
    assert log.read_text().startswith("[worker:0] up\n")
    assert log.read_text().endswith("muster: --on-end exited with status 3\n")
    jobs("rm", job)
    assert not log.exists()


def test_it_runs_when_the_supervisor_of_a_detached_job_is_killed(muster, sandbox):
    muster("run", "--name", "j", "--detach", "--on-end", NOTE, *LONG)
    waiter = muster.start("status", "--wait")
    next(proc for proc in sandbox.processes() if proc.name == "muster-run").kill()
    assert ends(sandbox) == ["j failed 125"]
    waiter.wait(125)


def test_it_runs_after_a_launch_that_made_no_job_but_not_after_a_dry_run(muster, sandbox):
    muster("run", "--name", "dry", "--on-end", NOTE, "--dry-run", "true")
    muster("run", "--name", "j", "--on-end", NOTE, "--ticket", "missing", "true", code=2)
    assert ends(sandbox) == ["j failed 2"]


def test_it_runs_after_a_snapshot_has_failed_or_was_interrupted(muster, sandbox):
    sandbox.write("large", "x" * 4096)
    command = ("run", "--name", "j", "--on-end", NOTE, "--sync")
    code = muster(*command, "--sync-limit", "1KiB", "true", code=None).code
    assert code != 0 and ends(sandbox) == [f"j failed {code}"]
    (sandbox.cwd / "ends").unlink()
    sandbox.write("slow/bin/git", f"#!/bin/sh\ntouch {sandbox.cwd}/asked; exec sleep 600")
    sandbox.activate(sandbox.cwd / "slow")
    run = muster.start(*command, "true")
    wait_until((sandbox.cwd / "asked").exists)
    os.killpg(run.pid, signal.SIGINT)
    assert ends(sandbox) == ["j failed 125"]


def test_it_gets_the_verdict_of_a_job_that_is_removed_at_once(jobs, sandbox):
    script = "until [ -e go ]; do sleep 0.05; done"
    job = jobs(*jobs.run, "--detach", "--on-end", NOTE, "sh", "-c", script).out.strip()
    (waiter,) = wait_until(lambda: [p for p in sandbox.processes() if p.name == "muster-on-end"])
    suspend(waiter.pid)
    sandbox.write("go", "")
    wait_until(lambda: all(proc.name != "muster-run" for proc in sandbox.processes()))
    jobs("rm", job)
    os.kill(waiter.pid, signal.SIGCONT)
    assert ends(sandbox) == ["j succeeded 0"]


def test_a_muster_command_in_it_finds_the_job_from_another_directory(muster):
    hook = "cd / && muster logs"
    assert "] hi" in muster("run", "--state-dir", "state", "--on-end", hook, "echo", "hi").err


@pytest.mark.parametrize("command", ["status --wait", "stop"])
def test_a_snapshot_s_outputs_are_in_place_when_the_wait_is_over(jobs, sandbox, command):
    # So many files take a while to move.
    script = "seq 3000 | sed s/^/out./ | xargs touch; echo up; exec sleep 600"
    job = jobs(*jobs.run, "--sync", "--detach", "sh", "-c", script).out.strip()
    wait_until(lambda: jobs("logs", job).out)
    waiter = jobs.start(*command.split(), job)
    if command != "stop":
        jobs("stop", "--no-wait", job)
    waiter.wait(0 if command == "stop" else 143)
    assert len(list(sandbox.cwd.glob("out.*"))) == 3000


def test_stop_does_not_wait_for_a_launcher_that_is_suspended(muster):
    run = muster.start("run", "--sync", *LONG)
    run.wait_for(r"\] up")
    suspend(run.pid)
    assert "outputs" not in muster("stop").err
    run.signal(signal.SIGCONT)
    run.wait(143)


def test_the_verdict_stays_text_and_the_command_s_failure_is_only_told(muster, sandbox):
    error = "ValueError: $(touch hacked) `touch hacked` \"; touch hacked; ' {rank} %s"
    script = ("sh", "-c", 'echo "$0" >&2; exit 7', error)
    hook = 'printf %s "$MUSTER_VERDICT" >verdict; echo sent; exit 3'
    run = muster("run", "--on-end", hook, *script, code=7)
    verdict = (sandbox.cwd / "verdict").read_text()
    assert verdict.startswith("the job failed: worker:0") and error in verdict
    assert not (sandbox.cwd / "hacked").exists()
    assert run.out == ""
    assert without_delay_notices(run.err).endswith("sent\nmuster: --on-end exited with status 3\n")
    assert list((muster.state_dir / "on-end").iterdir()) == []


def test_ctrl_c_leaves_a_slow_command_running(muster, sandbox):
    hook = f"until [ -e go ]; do sleep 0.05; done; {NOTE}"
    terminal = muster.terminal("run", "--name", "j", "--on-end", hook, "true")
    terminal.wait_for("waiting for --on-end")
    terminal.type("\x03")
    terminal.wait(-signal.SIGINT)
    sandbox.write("go", "")
    assert ends(sandbox) == ["j succeeded 0"]


@pytest.mark.parametrize("view", ["", "--json", "--watch --interval 10ms"])
def test_status_waits_through_a_restart_and_exits_as_the_job_did(jobs, sandbox, view):
    script = "until [ -e go ]; do sleep 0.05; done; exit $((MUSTER_ATTEMPT + 5))"
    jobs(*jobs.run, "--detach", "--max-restarts", 1, "sh", "-c", script)
    waiter = jobs.start("status", "--wait", *view.split())
    sandbox.write("go", "")
    waiter.wait(6)
    jobs("status", "--wait", *view.split(), code=6)


def test_a_task_cannot_wait_for_its_own_job(muster):
    assert "one of its tasks waits" in muster("run", "muster", "status", "--wait", code=2).err
