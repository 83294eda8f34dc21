"""With a mount hung under one of Muster's directories, time-outs and signals work, and name it."""

import signal

import pytest

from harness import need_program, wait_until

UNTIL_OVER = 'echo up; until [ -e "$HOME/over" ]; do echo working; sleep 0.1; done'


@pytest.fixture
def mount(make_cluster, sandbox):
    """A directory on the head, `mount.path`, which answers until mount.hang()."""
    need_program("bindfs")
    path = sandbox.root / "mount"
    path.mkdir()
    mount = make_cluster(1).head.stallable_mount(path)
    mount.path = path
    mount.named = rf"the file system of {path}\S* has not answered"
    mount.finish_tasks = (sandbox.root / "home/over").touch
    yield mount
    mount.heal()


@pytest.mark.parametrize("limit", ["--register-timeout", "--stall-timeout"])
def test_a_working_directory_that_hangs_from_the_start_times_out(mount, muster, limit):
    mount.hang()
    muster("run", "--cwd", mount.path, limit, "4s", "true", code=125).wait_for(mount.named)


@pytest.mark.parametrize("place", ["cwd", "program", "init"])
def test_a_task_that_hangs_as_it_starts_obeys_a_signal(mount, muster, place):
    mount.hang()
    words = {
        "cwd": ("--cwd", mount.path, "true"),
        "program": (mount.path / "train",),
        "init": ("--cwd", mount.path, "--init", "true", "true"),
    }
    run = muster.start("run", "--grace", "10m", *words[place])
    run.wait_for(rf"\] muster: on head, {mount.named}")
    run.signal(signal.SIGTERM)
    run.wait(143)
    # The agent came upon the directory first, as it looked for the job's scripts.
    if place != "program":
        run.wait_for(rf"^muster: .*{mount.named}")


def test_a_finalizer_whose_directory_hangs_times_out(mount, muster):
    finalizer = ("--finalizer", "true", "--finalizer-timeout", "3s")
    run = muster.start("run", "--cwd", mount.path, *finalizer, "sh", "-c", UNTIL_OVER)
    run.wait_for(r"\] up")
    mount.hang()
    mount.finish_tasks()
    run.wait(125).wait_for(f"the finalizer of worker:0 on head failed: {mount.named}")


def test_a_temporary_directory_that_hangs_leaves_the_tasks_own_status(mount, muster):
    run = muster.start(
        "run", "-n", 2, "sh", "-c", UNTIL_OVER + "; exit 3", env={"TMPDIR": mount.path}
    )
    run.wait_for(r"\] up", 2)
    mount.hang()
    mount.finish_tasks()
    run.wait_for(rf"\] muster: on head, {mount.named}")
    run.wait(3).wait_for(f"a scratch directory is left on head: {mount.named}")


@pytest.mark.parametrize(
    ("command", "variable"),
    [
        (("run", "true"), "TMPDIR"),
        (("run", "true"), "MUSTER_STATE_DIR"),
        (("join", "--job", "j", "-n", 1, "true"), "MUSTER_TICKET"),
    ],
)
def test_a_directory_that_hangs_before_the_job_times_out(mount, muster, command, variable):
    mount.hang()
    words = (command[0], "--register-timeout", "4s", *command[1:])
    muster(*words, env={variable: mount.path}, code=125).wait_for(mount.named)


@pytest.mark.parametrize(
    ("command", "code"),
    [(("run", "true"), 143), (("run", "--on-end", "true", "true"), 143), (("serve",), 125)],
)
def test_a_wait_for_the_state_directory_ends_on_a_signal(mount, muster, command, code):
    mount.hang()
    waiting = muster.start(*command, env={"MUSTER_STATE_DIR": mount.path})
    waiting.wait_for(mount.named)
    waiting.signal(signal.SIGTERM)
    waiting.wait(code)


def test_a_job_whose_state_directory_hangs_is_stopped_and_later_stored(mount, muster, sandbox):
    muster = muster.with_env(MUSTER_STATE_DIR=mount.path / "state")
    options = (
        "-H",
        "localhost,n1",
        "--heartbeat-timeout",
        "5s",
        "--finalizer",
        "touch ended.$RANK",
    )
    run = muster.start("run", *options, "sh", "-c", UNTIL_OVER)
    run.wait_for(r"\] up", 2)
    mount.hang()
    run.wait_for(mount.named)
    run.signal(signal.SIGTERM)
    assert "muster: stopped by SIGTERM\n" in run.wait(143).err
    assert len(list(sandbox.cwd.glob("ended.*"))) == 2
    mount.heal()
    assert muster.wait_status(lambda status: "verdict" in status)["verdict"]["exit_code"] == 143


def test_a_standing_server_whose_directory_hangs_says_so_and_jobs_stop(mount, muster, sandbox):
    server = muster.start("serve", "--listen", "127.0.0.1:0", "--state-dir", mount.path)
    server.wait_for("serving at")
    ticket = sandbox.write("ticket", (mount.path / "ticket").read_text())
    run = muster.start("run", "--ticket", ticket, "sh", "-c", UNTIL_OVER)
    run.wait_for(r"\] up")
    mount.hang()
    server.wait_for(mount.named)
    run.signal(signal.SIGTERM)
    run.wait(143)
    server.signal(signal.SIGTERM)
    server.wait_for("stopped without the last writes")
    mount.heal()
    wait_until(lambda: server.code == 125, "the server to exit")


def test_exec_runs_elsewhere_on_a_host_whose_directory_hangs(make_cluster, muster, sandbox):
    need_program("bindfs")
    mount = make_cluster(1)["n1"].stallable_mount(sandbox.cwd)
    mount.hang()
    named = f"the file system of {sandbox.cwd} has not answered"
    try:
        run = muster("exec", "-H", "n1", "hostname")
        assert run.lines == ["[n1] n1"]
        run.wait_for(f"{named} .*, so it ran in an empty directory")
        # A directory that the user chose is awaited.
        run = muster.start("exec", "-H", "n1", "--cwd", sandbox.cwd, "true")
        run.wait_for(named)
        run.signal(signal.SIGTERM)
        run.wait(143)
    finally:
        mount.heal()


def test_exec_names_a_temporary_directory_that_hangs(mount, muster):
    muster = muster.with_env(TMPDIR=mount.path)
    run = muster.start("exec", "-H", "localhost", UNTIL_OVER)
    run.wait_for(r"\] up")
    mount.hang()
    mount.finish_tasks()
    run.wait(0).wait_for(f"a scratch directory is left: {mount.named}")
    muster("exec", "-H", "localhost", "true", code=125).wait_for(mount.named)


def test_a_restart_whose_temporary_directory_hangs_times_out(mount, muster):
    options = ("--max-restarts", 1, "--register-timeout", "5s")
    run = muster.start(
        "run", *options, "sh", "-c", UNTIL_OVER + "; exit 3", env={"TMPDIR": mount.path}
    )
    run.wait_for(r"\] up")
    mount.hang()
    mount.finish_tasks()
    run.wait(125).wait_for(f"failed in attempt 1: worker:0 on head failed: {mount.named}")
