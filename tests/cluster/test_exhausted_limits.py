"""A task that uses up a limit, which it may share with Muster, fails with its own error."""

import os
import random

import pytest

from harness import need

HOG = """
    #!/usr/bin/python3
    import os, sys, time

    def fork():
        if os.fork() == 0:
            time.sleep(600)

    held = []
    take = {"u": fork, "n": os.pipe, "v": lambda: bytes(1 << 26)}[sys.argv[1]]
    try:
        for _ in range(1000):
            held.append(take())
    except (OSError, MemoryError) as error:
        print("used up:", type(error).__name__, file=sys.stderr, flush=True)
    # Heartbeats, output and a look at the tasks all fall into this time.
    time.sleep(1.5)
    os._exit(3)
"""


@pytest.fixture
def as_new_user(sandbox):
    """Runs a shell line as a user who has no other process, so that limits count exactly."""
    need(os.geteuid() == 0, "needs root, to change the user")
    user = random.randrange(100_000, 2_000_000)
    (sandbox.root / "state").mkdir()
    for name in ("work", "tmp", "state"):
        os.chown(sandbox.root / name, user, user)
    become = ("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups")
    return lambda line, code=0: sandbox.run(*become, "bash", "-c", line, code=code)


@pytest.mark.parametrize("limit", ["u 150", "n 200", "v 8000000"])
def test_the_task_fails_with_its_own_error_and_is_restarted(as_new_user, sandbox, limit):
    need(limit[0] != "v" or "ASAN_OPTIONS" not in sandbox.env, "needs a small address space")
    sandbox.write("hog", HOG)
    job = f"-n 2 --max-restarts 1 --grace 1s --finalizer 'echo >>finalized' ./hog {limit[0]}"
    run = as_new_user(f"ulimit -{limit}; exec muster run {job}", code=3)
    assert "| used up: " in run.err
    assert (sandbox.cwd / "finalized").read_text() == "\n" * 4


def test_a_join_and_its_server_outlive_a_task_that_takes_every_process(as_new_user, sandbox):
    sandbox.write("hog", HOG)
    script = """ulimit -u 150
        muster serve --listen 127.0.0.1:0 &
        muster join --job j -n 1 --heartbeat-timeout 4s --grace 1s ./hog u
        echo "status $?"
        muster logs j 2>&1
        kill $! && wait $!"""
    assert as_new_user(script).out.splitlines() == [
        "status 3",
        "[worker:0] used up: BlockingIOError",
    ]


def test_the_kernel_prefers_a_task_to_its_keeper_when_memory_runs_out(muster):
    scores = "cat /proc/self/oom_score_adj /proc/$PPID/oom_score_adj"
    task, keeper = map(int, muster("run", "sh", "-c", scores).tasks["worker:0"])
    assert task == min(keeper + 50, 1000)


@pytest.mark.parametrize("restarts", [0, 1])
def test_directories_without_permissions_go_with_the_scratch(as_new_user, sandbox, restarts):
    task = "cd $MUSTER_SCRATCH; mkdir -p a/b/c; touch a/b/c/file; chmod 0 a/b/c a/b a ."
    as_new_user(f"muster run -n 2 --max-restarts {restarts} sh -ec '{task}'")
    assert not list((sandbox.root / "tmp").iterdir())
