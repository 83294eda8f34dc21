"""Commands with a full stdout, a rival, a dead or paused server, or input that expands hugely."""

import contextlib
import os
import signal

import pytest

from harness.delays import open_files, suspend
from harness.process import wait_until


@pytest.mark.parametrize(
    "command",
    [
        "run echo line",
        "run printf unfinished",
        "run --dry-run -n 2",
        "join --job j -n 1 echo line",
    ],
)
def test_output_that_cannot_be_written_is_a_failure(server, sandbox, command):
    env = server.env if command.startswith("join") else {}
    done = sandbox.run("sh", "-c", f"muster {command} > /dev/full", env=env, code=125)
    assert "No space left on device" in " ".join(done.err.split())


def test_a_failed_job_keeps_its_status_when_stdout_is_full(sandbox):
    sandbox.run("sh", "-c", "muster run sh -c 'echo line; exit 7' > /dev/full", code=7)
    sandbox.run("sh", "-c", "muster run true > /dev/full")


def test_several_rm_at_once_all_succeed(muster, sandbox):
    muster("run", "true")
    (job,) = (muster.state_dir / "jobs").iterdir()
    sandbox.run("sh", "-c", f"for n in $(seq 10 69); do cp -r {job} {job.parent}/00000000$n; done")
    for remover in [muster.start("rm", "--older-than", "0s") for _ in range(3)]:
        assert not remover.wait().err
    assert not list((muster.state_dir / "jobs").iterdir())


def start_job(muster):
    """Returns `muster run`, and the pid of its server."""
    run = muster.start("run", "sh", "-c", "echo up $MUSTER_JOB; exec sleep 600")
    job = muster.status(run.wait_for(r"up (\w+)")[1])
    with open(f"/proc/{job['hosts'][0]['pid']}/stat") as agent:
        return run, int(agent.read().rpartition(")")[2].split()[1])


def test_a_job_whose_server_was_killed_grows_old(muster):
    run, server = start_job(muster)
    wait_until(lambda: list(muster.state_dir.glob("jobs/*/status")))
    os.kill(server, signal.SIGKILL)
    run.wait(125)
    assert not muster("rm", "--older-than", "1h").out
    wait_until(lambda: muster("rm", "--older-than", "1s").out)
    assert not muster.jobs()


def test_a_standing_servers_job_is_removed_once_it_has_long_been_silent(server):
    join = server.join("j", "-n", 1, "sh", "-c", "echo up $MUSTER_JOB; exec sleep 600")
    job = server.directory / "jobs" / join.wait_for(r"up (\w+)")[1]
    wait_until(lambda: (job / "status").exists() and (job / "log").exists())
    server.kill()
    assert "may still run" in server.owner("rm", "--older-than", "0s", code=125).err
    for path in job.iterdir():
        os.utime(path, (0, 0))
    assert server.owner("rm", "--older-than", "0s").lines == [job.name]
    for _ in range(2):
        server.up()
        join.wait(125)
        assert not server.jobs()
        assert not list(job.parent.iterdir())
        server.kill()


def count_sockets(pid):
    with contextlib.suppress(PermissionError):  # The process has ended.
        return sum(file.startswith("socket:") for file in open_files(pid))
    return 0


def test_paused_servers_are_asked_together(muster):
    servers = [start_job(muster)[1] for _ in range(4)]

    # On a busy machine one listing may come and go unseen.
    def listing_with_a_socket_for_each():
        jobs = muster.start("jobs", "--live", "-q")
        wait_until(lambda: jobs.code is not None or count_sockets(jobs.pid) >= 4)
        return jobs.wait() if jobs.code is None else None

    try:
        for server in servers:
            suspend(server)
        listing = wait_until(listing_with_a_socket_for_each, "four connections at once")
    finally:
        for server in servers:
            os.kill(server, signal.SIGCONT)
    assert len(listing.lines) == listing.err.count("is paused") == 4


def roles(settings):
    return "roles:\n" + "".join(f"  r{n}: {{count: 1, {settings}}}\n" for n in range(256))


# This is just over half of the limit.
NAMES = f"{'n' * 240}[0-39999]"
HUGE_FILES = {
    "long names": f"hosts: {'n' * 200}[0-999999]\n",
    "a long user": f"hosts: {'u' * 5000}@n[0-999999]\n",
    "a long gateway": f"hosts: {'g' * 5000}!n[0-999999]\n",
    "many lists": "hosts:\n" + f"  - {NAMES}\n" * 5000,
    "many exclusions": "exclude:\n" + f"  - {NAMES}\n" * 5000,
    "hosts in each role": roles(f"hosts: '{NAMES}'"),
    "env in each role": roles("")
    + "env:\n"
    + "".join(f"  V{n}: {'x' * 9999}\n" for n in range(99)),
    "init in each role": roles("") + f"init: {'x' * 1_000_000}\n",
    "aliases": f"init: &a [{'x,' * 999}x]\nenv: [{'*a,' * 999}*a]\n",
}


@pytest.mark.parametrize("kind", HUGE_FILES)
@pytest.mark.names_hosts
def test_a_file_that_expands_hugely_is_refused_with_the_limit(muster, sandbox, kind):
    # No list has enough hosts for so many spares, so none is contacted even if a limit fails.
    sandbox.write("job.yaml", HUGE_FILES[kind] + "spares: 1048576\ncommand: 'true'\n")
    done = muster.shell.run("sh", "-c", "ulimit -v 1000000; exec muster run -f job.yaml", code=2)
    assert "the limit is" in done.err
