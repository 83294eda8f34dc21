"""Which job a name, or no name, means when there are several."""

import time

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


def test_the_start_of_an_id_means_its_job_unless_a_job_has_that_name(jobs):
    job = jobs.launch("train", "sleep", 999)
    named = jobs.launch(job[:4], "true")
    assert jobs.status(job[:4])["id"] == named
    assert jobs.status(job[:7])["id"] == job
    jobs("stop", job[:7])
    assert jobs("rm", job[:7]).out == job + "\n"
    jobs("status", job[:7], code=125)


@pytest.mark.parametrize(
    ("command", "code", "answer"),
    [
        ("rm", 0, "{job}"),
        ("spec", 0, "worker"),
        ("status", 0, "stopped"),
        ("logs", 0, ""),
        ("stacks", 125, "has ended"),
    ],
)
def test_a_command_right_after_stop_does_not_mind_that_the_server_exits(
    muster, command, code, answer
):
    for _ in range(10):
        job = muster("run", "--detach", "sleep", 999).out.strip()
        muster("stop", job)
        result = muster(command, job, code=code)
        assert answer.format(job=job) in result.out + result.err


def test_a_short_name_that_no_job_has_does_not_harm_the_job_whose_id_starts_so(jobs):
    job = jobs.launch("train", "sleep", 999)
    assert jobs.status(job[:2])["id"] == job
    assert f"if you mean {job} (train)" in jobs("stop", job[:2], code=2).err
    assert live(jobs) == {job}
    jobs("stop", job[:3])
    assert f"if you mean {job} (train)" in jobs("rm", job[:2], code=125).err
    assert jobs.status(job)["id"] == job


def test_an_ambiguous_start_of_an_id_is_refused_with_a_list(muster):
    by_digit = {}
    while all(len(ids) < 2 for ids in by_digit.values()):
        job = muster("run", "--detach", "true").out.strip()
        by_digit.setdefault(job[0], []).append(job)
    for command in ("status", "logs", "stop", "rm"):
        refusal = muster(command, job[0], code=125 if command == "rm" else 2)
        assert all(f"{one} (true)" in refusal.err for one in by_digit[job[0]])


def test_stop_tells_all_its_jobs_before_it_waits_and_carries_on_past_a_wrong_name(jobs):
    # Each ends only once the other has been told too.
    script = (
        "trap 'touch told.$MUSTER_JOB_NAME' TERM; touch up.$MUSTER_JOB_NAME;"
        " until [ -e told.a ] && [ -e told.b ]; do sleep 0.05; done; touch saved.$MUSTER_JOB_NAME"
    )
    first, _, other = (jobs.launch(name, "sh", "-c", script) for name in ("a", "b", "c"))
    wait_until(lambda: len(list(jobs.shell.cwd.glob("up.*"))) == 3)
    stop = jobs("stop", "a", "typo", "b", first, code=125)
    assert "'typo'" in stop.err and stop.err.count("has ended") == 2
    assert all((jobs.shell.cwd / f"saved.{name}").exists() for name in "ab")
    assert not (jobs.shell.cwd / "told.c").exists()
    assert live(jobs) <= {other}


def test_a_name_may_hold_settings(server, sandbox):
    name = "lr=1e-3,eps=1e+8"
    ticket = sandbox.write("t", server("ticket", "--job", name).out)
    script = 'muster broadcast k "$MUSTER_JOB_NAME" && muster wait k'
    run = server("run", "--ticket", ticket, "--name", name, "sh", "-c", script)
    assert run.tasks == {"worker:0": [name]}
    server.join(name, "--ticket", ticket, "-n", 1, "true").wait()
    server.restart()
    assert [job["name"] for job in server.jobs()] == [name] * 2
    assert server("complete", "--", "logs", "lr").out == name + "\n"
    for wrong in ("../x", "a b", "a/job=b", "$(x)", "-x"):
        assert "cannot name a job" in server("run", f"--name={wrong}", "true", code=2).err


@pytest.mark.names_hosts
def test_jobs_shows_who_started_each_job_where_and_when(server):
    shell = "sh -c 'exec /bin/sh'"
    hosts = ("--ssh-command", shell, "-H", "n[1-3]")
    server("run", "--ticket", server.ticket, *hosts, "true", env={"USER": "ann"})
    server.join("j", "-n", 1, "true", env={"USER": "bob"}).wait()
    server.restart()
    began = time.strftime("%Y-%m-%d %H:%M", time.gmtime(server.jobs()[0]["created_at"] + 9 * 3600))
    _, first, second = server("jobs", env={"TZ": "Asia/Tokyo"}).out.splitlines()
    assert first.split()[3:5] == ["ann", "n[1-3]"] and began in first
    assert first.endswith("  true")
    assert second.split()[3:5] == ["bob", "head"]
