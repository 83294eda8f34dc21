"""`muster logs`: what is stored comes back, to any viewer, at that viewer's pace."""

import hashlib
import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from harness import wait_until

MIB = 1 << 20
# Holds a task until the test creates the file "go".
GATE = "until [ -e go ]; do sleep 0.05; done"


def digest(data):
    return len(data), hashlib.sha256(data).hexdigest()


def file_digest(path):
    with open(path, "rb") as file:
        return Path(path).stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def await_output(muster, text, *options):
    wait_until(lambda: text in muster("logs", *options, code=None).out, f"{text!r} in the log")


def quiet_run(muster, *args):
    return muster.start("run", *args, stdout=subprocess.DEVNULL)


def test_random_bytes_come_back_identical_live_and_after_the_end(muster, tmp_path):
    data = random.Random(1).randbytes(12 * MIB)
    (tmp_path / "data").write_bytes(data)
    job = quiet_run(muster, "-n", 2, "sh", "-c", f"cat data; printf '\\377\\000' >&2; {GATE}")
    muster.wait_status(lambda status: status["phase"] == "RUNNING")
    follower = muster.start("logs", "-f", "--raw", "--task", "worker:1")
    wait_until(lambda: len(follower.stdout) == len(data), "the follower to catch up")
    assert digest(muster("logs", "--raw", "--task", "worker:1").stdout) == digest(data)
    (tmp_path / "go").touch()
    job.wait()
    assert digest(follower.wait().stdout) == digest(data)
    assert digest(muster("logs", "--raw", "--task", "worker:0").stdout) == digest(data)
    assert muster("logs", "--raw", "--task", "worker:0", "--stream", "stderr").stdout == b"\377\0"


def test_a_line_larger_than_any_message_works_in_every_mode(muster, tmp_path):
    size = 260 * MIB
    line = hashlib.sha256(b"x" * size + b"needle\n").hexdigest()
    prefixed = hashlib.sha256(b"[worker:0] " + b"x" * size + b"needle\n").hexdigest()
    script = f"head -c {size} /dev/zero | tr '\\0' x; echo needle"

    def output(*args):
        with open(tmp_path / "out", "wb") as out:
            muster(*args, stdout=out)
        return file_digest(tmp_path / "out")[1]

    assert output("run", "-n", 1, "--raw", "sh", "-c", script) == line
    assert output("logs", "--raw", "--grep", "xneedle$", "--tail", 1) == line
    assert output("logs", "--tail", 1) == prefixed
    assert output("logs", "--fold") == prefixed
    output("logs", "--json")
    with open(tmp_path / "out") as file:
        pieces = [(len(o["text"]), o.get("partial", False)) for o in map(json.loads, file)]
    assert sum(length for length, _ in pieces) == size + len("needle")
    assert [partial for _, partial in pieces] == [True] * (len(pieces) - 1) + [False]


def test_selectors(muster):
    script = 'seq 3 | sed "s/^/$MUSTER_ROLE /"; echo same; echo oops >&2'
    muster("run", "--role", "chief=1", "--role", "worker=3", "sh", "-c", script)
    everything = muster("logs")
    assert everything.tasks["worker:2"] == ["worker 1", "worker 2", "worker 3", "same"]
    assert everything.err.count("] oops\n") == 4
    assert muster("logs", "--task", "chief,worker:1-2").tasks.keys() == {
        "chief:0",
        "worker:1",
        "worker:2",
    }
    assert muster("logs", "-n", 2, "--task", "chief", "--stream", "stdout").tasks == {
        "chief:0": ["chief 3", "same"]
    }
    assert muster("logs", "--grep", r"chief \d", "--tail", 1).out == "[chief:0] chief 3\n"
    assert muster("logs", "--fold", "--task", "worker", "--grep", "same").out == (
        "[worker:0-2] same\n"
    )
    assert muster("logs", "--since", "1h").lines == everything.lines
    assert muster("logs", "--since", "now").out == ""
    stamped = muster("logs", "--timestamps", "--grep", "chief 1", env={"TZ": "UTC"}).out
    assert re.fullmatch(r"\[chief:0\] \d{4}-\d\d-\d\dT[\d:.]{12}\+00:00 chief 1\n", stamped)
    record = json.loads(muster("logs", "--json", "--task", "chief", "--grep", "oops").out)
    assert record.items() >= {"task": "chief:0", "stream": "stderr", "text": "oops"}.items()
    assert muster("logs", "--host", record["host"]).lines == everything.lines


def test_run_shows_a_selection_and_stores_all(muster):
    shown = muster("run", "-n", 3, "--task", "worker:1", "echo", "hi")
    assert shown.out == "[worker:1] hi\n"
    assert len(muster("logs").lines) == 3


def test_attempts_are_told_apart(muster):
    script = 'echo "try $MUSTER_ATTEMPT"; [ "$MUSTER_ATTEMPT" = 1 ]'
    muster("run", "-n", 1, "--max-restarts", 1, "sh", "-c", script)
    assert muster("logs", stderr=subprocess.STDOUT).out == (
        "[worker:0] try 0\nmuster: --- output of attempt 1 ---\n[worker:0] try 1\n"
    )
    assert muster("logs", "--attempt", 0).out == "[worker:0] try 0\n"
    assert muster("logs", "--attempt", "last").out == "[worker:0] try 1\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--task", "wroker"], "its tasks are worker:0-1"),
        (["--task", "worker:2"], "no task worker:2"),
        (["--host", "nowhere"], "its hosts are"),
        (["--attempt", "3"], "its latest is 0"),
        (["--grep", "("], "missing )"),
        (["--tail", "few"], "not a number of lines"),
        (["--since", "soon"], "not a time"),
        (["--raw", "--fold"], "--raw"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_wrong_call_gets_one_line(muster, options, words):
    muster("run", "-n", 2, "true")
    refused = muster("logs", *options, code=2)
    assert words in refused.err
    assert refused.err.count("\n") == 1


def test_a_follower_resumes_across_server_restarts(server, tmp_path):
    script = "for i in $(seq 0 3); do seq ${i}00001 $((i + 1))00000; "
    script += "until [ -e go$i ]; do sleep 0.05; done; done"
    job = server.join("j", "-n", 1, "sh", "-c", script, stdout=subprocess.DEVNULL)
    server.wait_status(lambda status: status["phase"] == "RUNNING", "j")
    follower = server.start("logs", "j", "-f", "--raw")
    for step in range(4):
        follower.wait_for(f"^{step}00001$" if step else "^1$")
        (tmp_path / f"go{step}").touch()
        server.restart()
    job.wait()
    expected = "".join(f"{number}\n" for number in range(1, 400001)).encode()
    assert digest(follower.wait().stdout) == digest(expected)


def test_a_paused_follower_among_fifty_holds_nobody_up(muster, tmp_path):
    """It also outlives the job's server, and gets the rest from the files."""
    script = f"echo ready; {GATE}; seq 2000000"
    job = quiet_run(muster, "-n", 1, "sh", "-c", script)
    await_output(muster, "ready")
    paused = muster.start("logs", "-f", "--raw", stdout=subprocess.PIPE)
    assert paused.popen.stdout.readline() == b"ready\n"
    followers = [muster.start("logs", "-f", "--raw", "--grep", "ready|00000$") for _ in range(49)]
    for follower in followers:
        follower.wait_for("ready")
    (tmp_path / "go").touch()
    job.wait()
    for follower in followers:
        assert len(follower.wait().lines) == 21
    assert paused.code is None
    assert paused.popen.stdout.read().count(b"\n") == 2000000
    paused.wait()


@pytest.mark.release_build
def test_a_flood_leaves_memory_bounded_while_the_viewer_is_paused(muster, sandbox, tmp_path):
    script = f"yes {'x' * 98} | head -c {400 * MIB}; echo; echo finished; {GATE}"
    job = muster.start("run", "-n", 1, "sh", "-c", script, stdout=subprocess.PIPE)
    await_output(muster, "finished", "--tail", 1)
    ours = [proc for proc in sandbox.processes() if proc.name.startswith("muster")]
    assert len(ours) >= 2
    assert max(peak_memory(proc.pid) for proc in ours) < 200 * MIB
    (tmp_path / "go").touch()
    blocks = iter(lambda: job.popen.stdout.read(MIB), b"")
    assert sum(block.count(b"\n") for block in blocks) == 400 * MIB // 99 + 2
    job.wait()


def test_following_into_head_ends_quietly_and_the_job_goes_on(muster, sandbox, tmp_path):
    job = quiet_run(muster, "-n", 1, "sh", "-c", f"echo one; {GATE}")
    await_output(muster, "one")
    piped = sandbox.run("bash", "-o", "pipefail", "-c", "muster logs -f | head -1")
    assert (piped.out, piped.err) == ("[worker:0] one\n", "")
    (tmp_path / "go").touch()
    job.wait()


def test_output_that_cannot_be_written_is_an_error(muster):
    muster("run", "-n", 1, "echo", "hi")
    with open("/dev/full", "wb") as full:
        assert "No space left" in muster("logs", stdout=full, code=125).err


def test_past_the_log_limit_the_viewer_goes_on_and_the_gap_is_marked(muster):
    run = muster("run", "-n", 1, "--log-limit", "1K", "seq", 100000)
    assert len(run.tasks["worker:0"]) == 100000
    assert run.err.count("output is not being stored") == 1
    stored = muster("logs", "--raw")
    assert len(stored.stdout) == 1024
    assert re.search(r"gap: 574\S* KiB of the stdout of worker:0", stored.err)


def test_a_damaged_log_is_reported_and_read_around(muster):
    muster("run", "-n", 3, "sh", "-c", "echo line$RANK")
    (log,) = muster.state_dir.glob("jobs/*/log")
    log.write_bytes(log.read_bytes().replace(b"line1", b"lime1"))
    read = muster("logs")
    assert read.lines == ["[worker:0] line0", "[worker:2] line2"]
    assert "is damaged at byte" in read.err
