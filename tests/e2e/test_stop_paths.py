"""A stop reaches the tasks when the server is down, or its files are deleted."""

import shutil
import signal

import pytest

from harness import wait_until

TASK = ("--finalizer", "touch finalized", "sh", "-c", "echo up; exec sleep 600")


def test_ctrl_c_stops_and_then_kills_while_the_standing_server_is_down(server, muster, sandbox):
    task = "trap 'touch asked' INT; echo up; while :; do sleep 0.05; done"
    options = ("--ticket", server.ticket, "--grace", "10m", "--finalizer", "touch finalized")
    run = muster.start("run", *options, "sh", "-c", task)
    run.wait_for(r"\] up")
    server.kill()
    run.signal(signal.SIGINT)
    wait_until((sandbox.cwd / "asked").exists)
    assert not (sandbox.cwd / "finalized").exists()
    run.signal(signal.SIGINT)
    assert "the server did not answer" in run.wait(130).err
    assert (sandbox.cwd / "finalized").exists()
    assert not sandbox.processes()


@pytest.mark.parametrize("victim", ["launcher", "supervisor"])
def test_a_death_in_the_launcher_stops_the_tasks_without_the_server(
    server, muster, sandbox, victim
):
    run = muster.start("run", "--ticket", server.ticket, *TASK)
    run.wait_for(r"\] up")
    server.kill()
    supervisor = next(proc for proc in sandbox.processes() if proc.name == "muster-run")
    (run if victim == "launcher" else supervisor).kill()
    wait_until((sandbox.cwd / "finalized").exists)
    wait_until(lambda: {proc.pid for proc in sandbox.processes()} <= {run.pid}, "the job to go")
    run.kill()


@pytest.mark.parametrize("deleted", ["socket", "directory"])
@pytest.mark.parametrize("stop", ["command", "signal", "death"])
def test_a_job_whose_files_are_deleted_can_be_stopped(muster, sandbox, deleted, stop):
    run = muster.start("run", *TASK)
    run.wait_for(r"\] up")
    [socket] = muster.state_dir.glob("jobs/*/socket")
    if deleted == "socket":
        socket.unlink()
    else:
        shutil.rmtree(muster.state_dir.rename(sandbox.root / "moved"))
    if stop == "command":
        wait_until(lambda: socket.exists() and socket.with_name("status").exists())
        muster("stop")
    else:
        run.signal(signal.SIGTERM if stop == "signal" else signal.SIGKILL)
    run.wait(-signal.SIGKILL if stop == "death" else 143)
    wait_until(lambda: not sandbox.processes(), "the job to go")
    assert (sandbox.cwd / "finalized").exists()


def test_a_standing_server_makes_its_socket_again(server):
    for name in ("socket", "local-ticket"):
        (server.directory / name).unlink()
    wait_until(lambda: all((server.directory / n).exists() for n in ("socket", "local-ticket")))
    server.owner("jobs", "--ticket", server.directory / "local-ticket")
    assert "already running" in server.owner("serve", code=125).err
