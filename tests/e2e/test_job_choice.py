"""Which job a name, or no name, means when there are several."""

import pytest

from harness import wait_until


@pytest.fixture(params=["embedded", "standing"])
def jobs(request, muster):
    """It is `muster`, with a `launch(name, command...)` that starts a job and returns its id."""
    jobs = muster.serve() if request.param == "standing" else muster
    options = ["--ticket", jobs.ticket] if request.param == "standing" else []

    def launch(name, *command):
        return jobs("run", *options, "--detach", "--name", name, *command).out.strip()

    jobs.launch = launch
    yield jobs
    for job in jobs("jobs", "--live", "-q").out.split():
        jobs("stop", job)


def live(jobs):
    return set(jobs("jobs", "--live", "-q").out.split())


@pytest.mark.parametrize(
    "command", ["stop train", "stop", "signal train TERM", "broadcast --job train k v"]
)
def test_a_command_that_changes_a_job_does_not_guess(jobs, command):
    ids = {jobs.launch("train", "sleep", 999) for _ in range(2)}
    refusal = jobs(*command.split(), code=2)
    assert all(job in refusal.err for job in ids)
    assert live(jobs) == ids


def test_a_name_means_its_live_job_before_a_later_one_that_ended(jobs):
    first, second = (jobs.launch("train", "sleep", 999) for _ in range(2))
    shown = jobs("status", "train")
    assert second in shown.out and first in shown.err
    jobs("stop", second)
    assert jobs.status("train")["id"] == first
    jobs("stop", "train")
    assert live(jobs) == set()
    assert "already ended" in jobs("stop", "train").err


def test_a_bare_stop_means_the_only_live_job_and_a_bare_status_the_latest(jobs):
    long = jobs.launch("long", "sleep", 999)
    short = jobs.launch("short", "true")
    wait_until(lambda: live(jobs) == {long})
    assert jobs.status()["id"] == short
    jobs("stop")
    assert live(jobs) == set()
