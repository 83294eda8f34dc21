"""Where jobs are kept, and how commands find them with no ticket."""

import shutil
import signal
import uuid

import pytest

from harness import ANY, wait_until

UNTIL_GO = ("-n", 1, "--", "sh", "-c", "echo started; muster wait go")


def run(muster, name, text="hello"):
    muster("run", "--name", name, "-n", 1, "--", "echo", text)
    return muster.status(name)["id"]


def test_the_default_directory_follows_xdg(muster, sandbox):
    plain = muster.with_env(MUSTER_STATE_DIR=None)
    job = run(plain, "j")
    assert (sandbox.root / "home/.local/state/muster/jobs" / job / "status").exists()
    job = run(plain.with_env(XDG_STATE_HOME=sandbox.root / "xdg"), "j")
    assert (sandbox.root / "xdg/muster/jobs" / job / "status").exists()


@pytest.mark.parametrize("home", [None, "missing", "/proc"])
def test_a_job_runs_and_is_found_without_a_usable_home(muster, tmp_path, home):
    homeless = muster.with_env(MUSTER_STATE_DIR=None, HOME=home and tmp_path / home)
    name = uuid.uuid4().hex
    run(homeless, name)
    later = homeless.with_env(TMPDIR=tmp_path)
    assert later("logs", name).out == "[worker:0] hello\n"
    later("rm", name)
    assert not (tmp_path / "missing").exists()


def test_a_named_directory_that_cannot_be_used_is_an_error(muster):
    error = muster("run", "--state-dir", "/proc/state", "-n", 1, "--", "true", code=125).err
    assert "/proc/state" in error


@pytest.mark.parametrize("name", ["long" * 40, "a b%41?#é", "relative/../x"])
def test_any_path_will_do(muster, name):
    odd = muster.with_env(MUSTER_STATE_DIR=name)
    job = odd.start("run", "-n", 1, "--", "sh", "-c", "echo started; cd / && muster wait go")
    job.wait_for(r"\] started")
    odd("broadcast", "go")
    job.wait(0)
    server = odd.start("serve", "--listen", "127.0.0.1:0")
    server.wait_for("serving at")
    assert len(odd.jobs()) == 1


def test_one_directory_holds_jobs_of_every_kind(server):
    owner = server.owner
    first = run(owner, "same", "ended")
    server.join("same", "-n", 1, "--", "echo", "standing").wait(0)
    assert owner("logs", "same").out == "[worker:0] standing\n"
    live = owner.start("run", "--name", "live", *UNTIL_GO)
    live.wait_for(r"\] started")
    assert [(job["name"], job["phase"]) for job in owner.jobs()] == [
        ("same", "ENDED"),
        ("same", "ENDED"),
        ("live", "RUNNING"),
    ]
    assert owner("logs", first).out == "[worker:0] ended\n"
    assert owner.status()["name"] == "live"
    owner("rm", "live", code=125)
    owner("broadcast", "go")
    live.wait(0)
    assert "muster jobs" in owner("logs", "absent", code=125).err
    owner("logs", "../jobs", code=2)


def test_a_server_whose_socket_is_out_of_reach_is_not_taken_for_dead(server):
    """As on another host that shares the directory."""
    server.join("standing", "-n", 1, "--", "true").wait(0)
    (server.directory / "socket").unlink()
    server.owner("rm", "standing")
    assert server.jobs() == []

    job = server.owner.start("run", "-n", 1, "--", "sh", "-c", "echo started; sleep 999")
    job.wait_for(r"\] started")
    [socket] = server.directory.glob("jobs/*/socket")
    # The name is never missing, or the server would make its socket again.
    socket.with_name("hidden").hardlink_to(socket)
    socket.with_name("plain").touch()
    socket.with_name("plain").replace(socket)
    assert "on the host where" in server.owner("rm", socket.parent.name, code=125).err
    socket.with_name("hidden").rename(socket)
    job.signal(signal.SIGTERM)
    job.wait(143)


def test_an_ended_job_goes_on_ageing(muster):
    job = run(muster, "j")
    assert muster.status()["now_at"] < muster.status()["now_at"]
    assert muster("rm", "--older-than", "1h").out == ""
    wait_until(lambda: muster("rm", "--older-than", "100ms").out == f"{job}\n")


def test_an_ended_run_leaves_no_ticket_or_socket(muster):
    job = run(muster, "j")
    names = {path.name for path in (muster.state_dir / "jobs" / job).iterdir()}
    assert {"status", "log", "events"} <= names <= {"status", "log", "log.index", "events"}


def test_a_job_whose_embedded_server_was_killed_reads_as_ended(muster, sandbox):
    job = muster.start("run", "--name", "j", "--grace", 0, *UNTIL_GO)
    job.wait_for(r"\] started")
    wait_until(lambda: "started" in muster("logs").out)
    [path] = muster.state_dir.glob("jobs/*/status")
    wait_until(lambda: b"muster-tasks 1 0 " not in path.read_bytes(), "a snapshot with tasks")
    for proc in sandbox.processes():
        proc.kill(signal.SIGSTOP)
    for proc in sandbox.processes():
        proc.kill()
    job.wait(ANY)
    wait_until(lambda: not sandbox.processes())
    for status in (muster.status("j"), *muster.jobs()):
        assert (status["phase"], status["verdict"]["cause"]) == ("ENDED", "SERVER_LOST")
    assert len(muster.status()["hosts"]) == 1
    assert muster("logs", "-f", "--task", "worker:0", code=ANY).out == "[worker:0] started\n"
    muster("rm", "j")
    assert muster.jobs() == []


@pytest.mark.parametrize("keep", [0, 10, 60])
def test_a_damaged_status_file_hides_neither_other_jobs_nor_its_log(muster, keep):
    run(muster, "good")
    bad = run(muster, "bad", "still here")
    path = muster.state_dir / "jobs" / bad / "status"
    path.write_bytes(path.read_bytes()[:keep])
    assert [job["name"] for job in muster.jobs()] == ["good"]
    assert f"{path}: the file is damaged" in muster("jobs").err
    assert muster("logs", bad).out == "[worker:0] still here\n"
    muster("rm", bad)
    assert muster("jobs").err == ""


def test_among_many_ended_jobs_only_the_one_that_is_meant_is_read(muster):
    jobs = muster.state_dir / "jobs"
    old = run(muster, "old")
    for number in range(50):
        shutil.copytree(jobs / old, jobs / f"{number:012x}")
    first, second, last = (run(muster, name) for name in ("same", "same", "last"))
    assert (muster.status("same")["id"], muster.status()["id"]) == (second, last)
    # Whoever reads this file says that it is damaged.
    (jobs / old / "status").write_text("")
    assert muster("status", "same").err + muster("status").err == ""

    shutil.rmtree(jobs / second)
    assert muster.status("same")["id"] == first
    live = muster.start("run", "--name", "same", *UNTIL_GO)
    live.wait_for(r"\] started")
    latest = muster.status("same")["id"]
    muster("broadcast", "--job", "same", "go")
    live.wait(0)
    assert muster.status("same")["id"] == muster.status()["id"] == latest != first
    (jobs / latest / "status").write_text("")
    assert muster.status()["id"] == last
    (muster.state_dir / "ended-jobs").write_text("damaged")
    assert muster.status("same")["id"] == first


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_id_that_is_used_again_does_not_mislead_the_index(muster, by_hand):
    jobs = muster.state_dir / "jobs"
    old = run(muster, "old")
    for number in range(50):
        shutil.copytree(jobs / old, jobs / f"{number:012x}")
    first, second = (run(muster, "same") for _ in range(2))
    elsewhere = muster.with_env(MUSTER_STATE_DIR=muster.state_dir.with_name("elsewhere"))
    other = elsewhere.state_dir / "jobs" / run(elsewhere, "other")
    if by_hand:
        shutil.rmtree(jobs / second)
    else:
        muster("rm", second)
    shutil.copytree(other, jobs / second)
    assert muster.status("same")["id"] == first
    if not by_hand:
        assert muster.status("other")["name"] == "other"


def test_a_later_format_is_refused_and_left_alone(muster):
    run(muster, "j")
    (muster.state_dir / "format").write_text("muster-state 2\n")
    for command in (["jobs"], ["serve", "--listen", "127.0.0.1:0"], ["run", "-n", 1, "true"]):
        assert "'muster-state 2'" in muster(*command, code=125).err
    assert len(list((muster.state_dir / "jobs").iterdir())) == 1
