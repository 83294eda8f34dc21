"""`muster stacks`, and the watch for hangs, with no framework."""

import json
import re
import signal

import pytest

from harness import ANY, REPOSITORY, wait_until
from harness.delays import suspend

PYTHON = "/usr/bin/python3"
# Rank 1 waits for a file, in one system call. The others wait for rank 1, but only once it has
# started, so that a slow start is not the hang that Muster finds.
ONE_LATE = """
    import os, time, muster
    def load():
        open("fifo").read()
    client = muster.Client()
    if os.environ["RANK"] == "1":
        os.mkdir("loading"); load()
    while not os.path.exists("loading"): time.sleep(0.01)
    client.barrier("loaded")
"""
SLEEPER = """
    import time
    print("up", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def one_late(sandbox):
    sandbox.run("mkfifo", "fifo")
    sandbox.write("late.py", ONE_LATE.lstrip("\n"))
    return ["env", f"PYTHONPATH={REPOSITORY}/client/python", PYTHON, "-B", "late.py"]


def start_sleepers(muster, sandbox, *options, tasks=2):
    run = muster.start("run", *options, "-n", tasks, PYTHON, sandbox.write("sleeper.py", SLEEPER))
    run.wait_for(r"\] up", tasks)
    return run


def stacks_when(muster, pattern, *options):
    """Asks until the answer matches, since an agent that is held up for 2 s is left out of it."""

    def look():
        out = muster("stacks", *options).out
        return out if re.search(pattern, out, re.M) else None

    return wait_until(look, f"stacks with {pattern}")


def test_a_hang_is_noticed_shown_and_seen_to_end(muster, sandbox, one_late):
    run = muster.start("run", "-n", 3, "sh", "-c", '"$@" | cat; muster wait end', "-", *one_late)
    run.wait_for(
        r"^muster: no progress for \d+s: worker:1 on \S+ is stuck at late.py:3 in load; "
        r"worker:0,2 wait for it at late.py:8$"
    )
    first, second = stacks_when(muster, "late.py").splitlines()[:2]
    assert re.fullmatch(
        r'worker:1 +stuck for \w+ +late.py:3 in load: open\("fifo"\).read\(\)  <- the others .*',
        first,
    )
    assert re.fullmatch(
        r"worker:0,2 +waiting for \w+ +late.py:8 in <module>: client.barrier.*", second
    )
    assert re.search(r"^worker:1 .* the others wait for it$", muster("status").out, re.M)
    assert "no progress for" in muster("jobs").out
    muster.start("logs", "-f").wait_for("^muster: no progress for .* late.py:3")

    (sandbox.cwd / "fifo").write_text("")
    run.wait_for("^muster: the job is making progress again after")
    assert "hang" not in muster.status()
    muster("broadcast", "end")
    run.wait()


def test_a_hang_timeout_stores_the_stacks_with_the_job(muster, one_late):
    run = muster("run", "-n", 2, "--hang-timeout", "2s", *one_late, code=125)
    assert "at fault: worker:1" in run.err
    assert 'late.py:3 in load: open("fifo").read()' in muster("status").out
    assert "has ended" in muster("stacks", code=125).err


def test_equal_stacks_are_merged_and_tasks_can_be_picked(muster, sandbox):
    start_sleepers(muster, sandbox, tasks=12)
    out = stacks_when(
        muster, r"^worker:0-11 +stuck for \w+ +sleeper.py:\d+ in <module>: time.sleep"
    )
    assert "<-" not in out
    picked = stacks_when(muster, "sleeper.py", "--json", "--task", "worker:3-4")
    (group,) = json.loads(picked)["groups"]
    assert sorted(member["task"] for member in group["members"]) == ["worker:3", "worker:4"]
    assert "no task matches" in muster("stacks", "--task", "ps", code=2).err
    assert "600 seconds" in muster("stacks", "--sample", "1h", code=2).err


def test_a_sample_shows_where_the_time_goes(muster, sandbox):
    start_sleepers(muster, sandbox)
    stacks_when(muster, "^worker:0-1 .*time.sleep")
    out = stacks_when(muster, "of the time", "--sample", "1s")
    assert re.match(
        r"worker:0-1  waiting for 0% of the time\n +\d+%  sleeper.py:\d+ .*time.sleep", out
    )


def test_importing_torch_distributed_gives_a_task_no_peers(muster, sandbox):
    busy = "def register():\n    n = 0\n    while True: n += 1; time.sleep(0.01)\n"
    module = "import time\n" + busy + "print('up', flush=True)\nregister()\n"
    sandbox.write("torch/distributed/__init__.py", module)
    script = sandbox.write("alone.py", "import torch.distributed\n")
    muster.start("run", "-n", 1, PYTHON, "-B", script).wait_for(r"\] up")
    (group,) = json.loads(stacks_when(muster, "alone.py", "--json"))["groups"]
    assert group["importing"]
    assert not group.get("has_peers")


def test_a_rank_is_found_below_a_launcher_that_muster_does_not_know(muster, sandbox):
    rank = """
        import pathlib, time
        pathlib.Path("/proc/self/comm").write_text("pt_gloo_runloop")
        print("up", flush=True)
        time.sleep(600)
    """
    sandbox.write("rank.py", rank)
    launcher = sandbox.write("launch.py", f"import os\nos.system('{PYTHON} rank.py')\n")
    muster.start("run", "-n", 1, PYTHON, launcher).wait_for(r"\] up")
    out = stacks_when(muster, r"^worker:0 .*rank.py:\d+ in <module>: time.sleep")
    assert re.search(r"^  wrapper \d+ +launch.py:2", out, re.M)


def test_other_programs_show_their_kernel_state_and_native_frames(muster):
    muster.start("run", "-n", 2, "sh", "-c", "echo up; sleep 600; true").wait_for(r"\] up", 2)
    stacks_when(muster, r"^worker:0-1  no Python stack  sleep, blocked in clock_nanosleep\(\)$")
    stacks_when(muster, r"nanosleep \(libc", "--native")


def test_a_read_only_ticket_reads_stacks_but_stops_no_thread(server, sandbox):
    start_sleepers(server, sandbox, "--ticket", server.ticket)
    viewer = server.with_env(
        MUSTER_TICKET=sandbox.write("viewer", server("ticket", "--read-only").out)
    )
    stacks_when(viewer, "sleeper.py")
    assert "read-only" in viewer("stacks", "--native", code=ANY).err


def test_a_paused_agent_is_named_and_the_others_are_shown(server, sandbox):
    command = ("-n", 2, PYTHON, sandbox.write("sleeper.py", SLEEPER))
    joins = [server.join("j", "--node-rank", rank, *command) for rank in range(2)]
    for join in joins:
        join.wait_for(r"\] up")
    suspend(joins[1].pid)
    try:
        out = stacks_when(server, "^worker:0 .*sleeper.py")
    finally:
        joins[1].signal(signal.SIGCONT)
    assert re.search(r"^worker:1 on \S+  not read: its agent did not answer within 2s$", out, re.M)


def test_the_python_client_has_the_call(muster, sandbox):
    program = """
        import muster
        (group,) = muster.Client().stacks().groups
        print(group.members[0].task, group.site.source)
    """
    package = {"PYTHONPATH": REPOSITORY / "client/python"}
    run = muster("run", "-n", 1, PYTHON, "-B", sandbox.write("me.py", program), env=package)
    assert run.tasks["worker:0"] == ["worker:0 (group,) = muster.Client().stacks().groups"]
