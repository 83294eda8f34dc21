"""The verdict, restarts and resizing, on one host."""

import re
import signal

import pytest

from harness import wait_until
from harness.delays import SHORT_TIMEOUT, without_delay_notices

# Runs until the file `over` exists.
IDLE = "echo up $MUSTER_ATTEMPT $RANK/$WORLD_SIZE; until [ -e over ]; do sleep 0.05; done"


def verdict_of(process):
    return process.err[process.err.rindex("muster: the job") :]


def test_the_cause_is_on_the_last_screen_however_loud_the_others(muster, sandbox):
    sandbox.write(
        "task",
        """
        #!/bin/sh
        trap 'seq 500 >&2; seq 500; exit 1' TERM
        muster barrier trapped
        if [ "$RANK" = 2 ]; then echo 'the disk is on fire' >&2; exit 7; fi
        sleep 600 & wait
        """,
    )
    run = muster.terminal("run", "-n", 4, "./task", rows=24).wait(7)
    screen = "\n".join(run.screen())
    host = muster.status()["hosts"][0]["name"]
    assert f"worker:2 on {host} exited with code 7" in screen
    assert "the disk is on fire" in screen
    assert "worker:0-1,3" in screen
    assert "muster logs" in run.screen()[-1]
    assert "the disk is on fire" in muster("status", code=None).out


@pytest.mark.parametrize("name", ["SEGV", "KILL"])
def test_a_signal_is_named_and_memory_is_not_blamed_without_evidence(muster, name):
    code = 128 + getattr(signal, f"SIG{name}")
    verdict = verdict_of(muster("run", "--", "sh", "-c", f"kill -{name} $$", code=code))
    assert f"killed by SIG{name}" in verdict
    assert "out of memory" not in verdict.lower()


def test_the_task_at_fault_may_exit_after_those_that_lost_it(muster, sandbox):
    sandbox.write(
        "task",
        """
        #!/bin/sh
        if [ "$RANK" = 0 ]; then echo '[gloo/transport/tcp/pair.cc] Socket closed' >&2; exit 1; fi
        muster barrier never 2>/dev/null
        echo 'ValueError' >&2; exit 9
        """,
    )
    assert "worker:1" in verdict_of(muster("run", "-n", 2, "./task", code=9)).splitlines()[0]


def test_a_restart_is_agreed_on_and_sees_nothing_of_the_old_attempt(muster, sandbox):
    sandbox.write(
        "task",
        """
        #!/bin/sh
        if [ "$MUSTER_ATTEMPT" = 0 ]; then
          muster broadcast old 1; muster barrier set
          [ "$RANK" = 1 ] && exit 3
          exec sleep 600
        fi
        muster broadcast --if-absent "old" 2 2>/dev/null
        MUSTER_ATTEMPT=0 muster broadcast old stale 2>/dev/null && echo accepted
        muster barrier set
        echo "$MUSTER_ATTEMPT $TORCHELASTIC_RESTART_COUNT $(muster wait old)"
        """,
    )
    run = muster("run", "-n", 3, "--max-restarts", 1, "./task")
    assert run.tasks == {f"worker:{i}": ["1 1 2"] for i in range(3)}
    assert re.search(r"attempt 0 failed: worker:1 .* code 3; restart 1 of 1", run.err)


def test_restarts_run_out_and_each_attempt_has_its_finalizers(muster, tmp_path):
    finalizer = ("--finalizer", "echo $MUSTER_ATTEMPT >>finalized")
    task = "muster barrier all; exit $((4 + MUSTER_ATTEMPT))"
    muster("run", "-n", 2, "--max-restarts", 2, *finalizer, "sh", "-c", task, code=6)
    assert (tmp_path / "finalized").read_text().split() == list("001122")


def test_a_stall_ends_the_job_and_blames_nobody_for_silence(muster):
    task = "[ $RANK = 1 ] || echo working; exec sleep 600"
    run = muster("run", "-n", 3, "--stall-timeout", "3s", "sh", "-c", task, code=125)
    assert "(--stall-timeout): Muster cannot tell" in verdict_of(run)
    assert "suspects:\n    worker:0-2" in verdict_of(run)
    assert muster.status()["verdict"]["culprits"] == []
    assert "SIGTERM" not in verdict_of(run)


def test_a_job_file_adds_its_own_words_for_a_lost_peer(muster, sandbox):
    sandbox.write(
        "job.yaml",
        """
        n: 2
        error-pattern: {ring broken: lost-peer}
        command: |
          if [ "$RANK" = 0 ]; then echo 'fatal: ring broken'; exit 1; fi
          muster barrier never 2>/dev/null
          echo 'the disk is on fire'; exit 9
        """,
    )
    verdict = verdict_of(muster("run", "-f", "job.yaml", code=9))
    assert "at fault: worker:1" in verdict
    assert "last stdout of worker:1:\n  | the disk is on fire" in verdict
    assert "TEXT=CLASS" in muster("run", "--error-pattern", "ring", "true", code=2).err


def test_a_task_that_lives_on_after_an_uncaught_exception_has_failed(muster, sandbox):
    sandbox.write(
        "task.py",
        """
        import ctypes, os, threading, time

        def be_gloo():
            ctypes.CDLL(None).prctl(15, b"gloo_tcp_loop")  # PR_SET_NAME
            time.sleep(600)

        threading.Thread(target=be_gloo).start()
        if os.environ["RANK"] == "1":
            raise ValueError("bad batch")
        """,
    )
    verdict = verdict_of(muster("run", "-n", 2, "/usr/bin/python3", "task.py", code=1))
    assert re.search(r"worker:1 on \S+ raised an uncaught exception, and did not exit", verdict)
    assert "| ValueError: bad batch" in verdict


def test_a_stop_that_does_not_go_cleanly_is_shown(muster, sandbox):
    traps = "case $RANK in 0) trap 'exit 1' TERM;; 1) trap '' TERM;; esac"
    run = muster.start("run", "-n", 3, "--grace", SHORT_TIMEOUT, "sh", "-c", f"{traps}; {IDLE}")
    run.wait_for(r"\] up", 3)
    run.signal(signal.SIGTERM)
    assert re.search(r"worker:0 on \S+: exited 1 while stopping", run.wait(143).err)
    states = ["exited 1 while stopping", "killed after the grace", "stopped"]
    for index, state in enumerate(states):
        assert re.search(rf"(?m)^worker:{index} .* {state}", muster("status").out)


def test_followers_and_latecomers_learn_why_each_attempt_ended(muster, sandbox):
    script = "import os; raise KeyError('attempt ' + os.environ['MUSTER_ATTEMPT'])"
    task = f'{IDLE}; exec /usr/bin/python3 -c "{script}"'
    run = muster.start("run", "-n", 1, "--max-restarts", 1, "sh", "-c", task)
    run.wait_for(r"\] up")
    followers = [muster.start("logs", "-f"), muster.start("status", "--watch")]
    followers[0].wait_for(r"\] up")
    followers[1].wait_for("running")
    assert "has not ended" in muster("status", "--attempt", 0, code=2).err
    sandbox.write("over", "")
    run.wait(1)
    for follower in followers:
        assert re.search(r"attempt 0 failed: worker:0 .* restart 1 of 1", follower.wait().err)
        assert "KeyError: 'attempt 1'" in verdict_of(follower)
    assert "| KeyError: 'attempt 0'" in muster("status", "--attempt", 0).out
    assert '"attempt": 1' in muster("status", "--attempt", 1, "--json").out


def test_an_agent_that_is_paused_for_15_seconds_is_survived(muster, sandbox):
    run = muster.start("run", "-n", 2, "sh", "-c", IDLE)
    run.wait_for(r"\] up", 2)
    agent = next(proc for proc in sandbox.processes() if proc.name == "muster-agent")
    agent.kill(signal.SIGSTOP)
    muster.wait_status(lambda s: s["now_at"] - s["hosts"][0]["last_heard_at"] > 15)
    agent.kill(signal.SIGCONT)
    sandbox.write("over", "")
    assert without_delay_notices(run.wait().err) == ""


def test_a_replacement_join_takes_over_a_lost_agents_rank(server, sandbox):
    limits = (
        "--heartbeat-timeout",
        SHORT_TIMEOUT,
        "--reconnect-window",
        SHORT_TIMEOUT,
        "--grace",
        1,
    )

    def join(rank):
        place = ("--nodes", 2, "--node-rank", rank, "--max-restarts", 1)
        return server.join("j", *place, *limits, "sh", "-c", IDLE)

    first, second = join(0), join(1)
    first.wait_for("up 0 0/2")
    second.wait_for("up 0 1/2")
    first.kill()
    server.wait_status(lambda s: any(host["state"] != "ACTIVE" for host in s["hosts"]))
    replacement = join(0)
    replacement.wait_for("up 1 0/2")
    second.wait_for("up 1 1/2")
    sandbox.write("over", "")
    second.wait()
    replacement.wait()


def test_a_job_grows_for_free_and_shrinks_for_a_restart(server, sandbox):
    def join():
        return server.join("j", "--nodes", "1:2", "--max-restarts", 1, "sh", "-c", IDLE)

    first = join()
    first.wait_for("up 0 0/1")
    second = join()
    first.wait_for("up 1 0/2")
    second.wait_for("up 1 1/2")
    assert server.status()["restarts"] == 0
    first.signal(signal.SIGTERM)
    first.wait(143)
    second.wait_for("up 2 0/1")
    sandbox.write("over", "")
    second.wait()
    assert server.status()["restarts"] == 1


def test_every_join_of_a_failed_job_exits_with_its_cause(server, tmp_path):
    task = (
        "[ $RANK = 0 ] && { touch done; exit 0; }; until [ -e fail ]; do sleep 0.05; done; exit 42"
    )
    joins = [server.join("j", "-n", 2, "sh", "-c", task) for _ in range(2)]
    wait_until((tmp_path / "done").exists)
    (tmp_path / "fail").touch()
    for join in joins:
        assert "worker:1" in verdict_of(join.wait(42))
