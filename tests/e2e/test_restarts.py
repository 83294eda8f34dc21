"""Back-off, health checks and the account of a job's time, on one host."""

import shutil
import signal
import time

import pytest

from harness.gpus import change_gpu, fake_gpus
from harness.process import wait_until

UNTIL_FAIL = "echo up; until [ -e fail ]; do sleep 0.05; done; exit 1"
FAIL_ONCE = ("sh", "-c", f"[ $MUSTER_ATTEMPT = 0 ] || exit 0; {UNTIL_FAIL}")


def words(process):
    return " ".join(process.err.split())


def test_a_storage_fault_of_three_seconds_is_outlasted(muster, sandbox):
    sandbox.write("mount/train", f"#!/bin/sh\n[ $MUSTER_ATTEMPT = 0 ] || exit 0; {UNTIL_FAIL}\n")
    run = muster.start("run", "-n", 2, "--max-restarts", 10, "mount/train")
    run.wait_for(r"\] up", count=2)
    (sandbox.cwd / "mount").rename(sandbox.cwd / "away")
    sandbox.write("fail", "")
    time.sleep(3)  # This is the length of the fault.
    run.wait_for("could not start")
    (sandbox.cwd / "away").rename(sandbox.cwd / "mount")
    run.wait()
    assert "restart 1 of 10\n" in run.err

    job = muster.status()
    assert [attempt["attempt"] for attempt in job["attempt_times"]] == [*range(job["attempt"] + 1)]
    assert sum(job["time"].values()) == pytest.approx(job["ended_at"] - job["created_at"], abs=1e-3)
    assert job["time"]["waiting_s"] >= 1
    assert " to waiting, " in muster("status").out


def test_the_wait_is_announced_shown_and_ended_by_a_stop(muster):
    run = muster.start("run", "--max-restarts", 1, "--restart-delay", "1h", "false")
    run.wait_for("restart 1 of 1 in 1h")
    assert "restarts in " in muster("status").out
    run.signal(signal.SIGINT)
    run.wait(130)


def test_the_wait_and_the_account_outlive_the_server(server):
    join = server.join("j", "-n", 1, "--max-restarts", 1, "--restart-delay", "1h", "false")
    before = server.wait_status(lambda job: job["restart_at"], "j")
    server.restart()
    after = server.status("j")
    assert after["restart_at"] == before["restart_at"]
    assert after["attempt_times"][0] == before["attempt_times"][0]
    server("stop", "j")
    join.wait(143)


@pytest.mark.parametrize("command", [("pyton",), ("sh", "-c", "pyton"), ("./plain",)])
def test_a_command_that_cannot_start_is_not_retried(muster, sandbox, command):
    sandbox.write("plain", "no program")
    code = 126 if command == ("./plain",) else 127
    run = muster("run", "-n", 2, "--max-restarts", 5, *command, code=code)
    assert "is not retried" in words(run)
    assert muster.status()["attempt"] == 0


def test_a_failed_check_ends_a_launch_that_has_no_spare(muster, sandbox):
    (sandbox.cwd / "sub").mkdir()
    check = 'echo first; echo "$WHY in ${PWD##*/}" >&2; exit 3'
    options = ("--env", "WHY=ECC errors", "--cwd", "sub", "--health-check", check)
    run = muster("run", *options, "echo", "ran", code=125)
    assert "the health check exited with code 3: ECC errors in sub" in words(run)
    assert not run.tasks


def test_a_check_runs_once_before_each_attempt_and_leaves_nothing(muster, sandbox):
    check = (
        "trap 'kill 0' EXIT; trap '' TERM; sleep 600 & head -c 300000 /dev/zero; echo check >> log"
    )
    task = "echo task >> log; [ $MUSTER_ATTEMPT = 1 ]"
    muster("run", "--max-restarts", 1, "--health-check", check, "sh", "-c", task)
    assert (sandbox.cwd / "log").read_text().split() == ["check", "task"] * 2


def test_a_check_has_a_deadline(muster):
    options = ("--health-check", "sleep 600 & wait", "--health-timeout", "1s")
    assert "has not ended in 1s" in words(muster("run", *options, "true", code=125))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_check_ends_with_its_agent(server, sandbox, number):
    join = server.join("j", "-n", 1, "--health-check", "sleep 600 & touch up; wait", "true")
    wait_until((sandbox.cwd / "up").exists)
    join.signal(number)
    wait_until(lambda: join.code is not None)
    server.kill()
    wait_until(lambda: not sandbox.processes(), "the check to end")


def test_a_restart_waits_for_its_host_to_pass_again(muster, sandbox):
    options = ("--max-restarts", 1, "--health-check", "[ ! -e fail ]")
    run = muster.start("run", *options, *FAIL_ONCE)
    run.wait_for(r"\] up")
    sandbox.write("fail", "")
    muster.wait_status(lambda job: job["hosts"][0]["state"] == "SICK")
    assert "sick hosts: " in muster("status").out
    (sandbox.cwd / "fail").unlink()
    run.wait()


@pytest.mark.parametrize(
    ("size", "change", "fault"),
    [
        (("-n", 1, "--gpus", 1), {"lost": True}, "Unable to determine the device handle"),
        (("-n", 1), {"lost": True}, "Unable to determine the device handle"),
        (("--nodes", 1, "--per-host", "gpu"), {"pid": 4711}, "is in use by"),
    ],
)
def test_a_host_with_a_bad_gpu_gives_way(server, sandbox, size, change, fault):
    # The spare has a stand-in of its own, with another GPU.
    fake_gpus(sandbox, 1)
    shutil.copytree(sandbox.cwd / "nvidia", sandbox.cwd / "spare")
    fake_gpus(sandbox, 1)
    options = (*size, "--max-restarts", 1, *FAIL_ONCE)
    first = server.join("j", *options, env={"MUSTER_DEBUG": 1})
    first.wait_for(r"\] up")
    spare = server.join("j", *options, env={"PATH": f"{sandbox.cwd}/spare/bin:/usr/bin:/bin"})
    server.wait_status(lambda job: len(job["hosts"]) == 2, "j")
    first.wait_for("listed the GPUs")
    change_gpu(sandbox, 0, **change)
    sandbox.write("fail", "")
    spare.wait()
    assert fault in words(first.wait())
    job = server.status("j")
    assert (job["restarts"], job["tasks"][0]["host_index"]) == (0, 1)


def test_a_job_with_released_ports_grows(server, sandbox):
    sandbox.write(
        "serve",
        """
        #!/usr/bin/python3 -IS
        import os, signal, socket
        address = ("127.0.0.1", int(os.environ["MUSTER_TASK_PORT"]))
        listener = socket.socket()
        listener.bind(address)
        listener.listen()
        with socket.create_connection(address):
            listener.accept()[0].close()
        print("serving in", os.environ["WORLD_SIZE"], flush=True)
        if os.environ["WORLD_SIZE"] == "2":
            signal.pause()
        """,
    )
    options = ("-n", "2-4", "--per-host", 2, "--release-port", "./serve")
    first = server.join("j", *options)
    first.wait_for("serving in 2", count=2)
    server.join("j", *options).wait()
    assert first.wait().out.count("serving in 4") == 2


@pytest.mark.parametrize("cleaner", ['rm -rf "$0"', 'rm "$0"/jobs/*/log'])
def test_output_is_shown_after_its_log_was_removed(muster, sandbox, cleaner):
    task = "echo before; until [ -e go ]; do sleep 0.05; done; echo after"
    run = muster.start("run", "sh", "-c", task)
    run.wait_for(r"\] before")
    wait_until(lambda: list(muster.state_dir.glob("jobs/*/status")))
    sandbox.run("sh", "-c", f"{cleaner}; touch go", muster.state_dir)
    assert run.wait().out == "[worker:0] before\n[worker:0] after\n"


@pytest.mark.parametrize("cleaner", ["rm -r tmp", "rm -r tmp/*", "find tmp -type f -delete"])
def test_what_a_cleaner_removes_is_made_again(muster, sandbox, cleaner):
    (sandbox.cwd / "tmp").mkdir()
    task = f"[ $MUSTER_ATTEMPT = 0 ] || exec muster barrier b; {UNTIL_FAIL}"
    options = ("-n", 2, "--max-restarts", 1)
    run = muster.start("run", *options, "sh", "-c", task, env={"TMPDIR": sandbox.cwd / "tmp"})
    run.wait_for(r"\] up", count=2)
    sandbox.run("sh", "-c", f"{cleaner}; touch fail")
    run.wait()
    assert not list((sandbox.cwd / "tmp").iterdir())
