"""Everyday commands where there are many jobs already."""

from collections.abc import Callable
from functools import partial

from contest import Contest, Measure, Sample, expect
from harness import Muster
from lab import Command, Lab, Row, load
from rows.calls import add_sizes


def _add_places(
    contest: Contest,
    places: dict[int, Muster],
    ways: Callable[[int], dict[str, Measure]],
    growth: float | None = None,
) -> None:
    usual, large = places
    add_sizes(contest, "{} jobs", usual, ways, growth, times=large // usual)


def _add_commands(
    lab: Lab, contest: Contest, places: dict[int, Muster], commands: dict[str, Command]
) -> None:
    """Listing the jobs may grow with their number. The other commands should not."""

    def time(jobs: int, args: Command) -> Sample:
        return {"time": lab.time(["muster", *args], env=places[jobs].env).seconds}

    def listing(jobs: int) -> Sample:
        sample = time(jobs, ["jobs", "--quiet"])
        expect("all the jobs are listed", lab.output.read_text().count("\n") >= jobs, True)
        return sample

    def others(jobs: int) -> dict[str, Measure]:
        return {name: partial(time, jobs, args) for name, args in commands.items()}

    _add_places(contest, places, lambda jobs: {"`jobs`": partial(listing, jobs)})
    _add_places(contest, places, others, growth=2)


def _live_jobs(lab: Lab) -> Contest:
    places: dict[int, Muster] = {}
    for jobs in lab.size((100, 1000), (1, 10)):
        places[jobs] = server = lab.muster.serve()
        lab.fleet(server, jobs, jobs=jobs)
    commands: dict[str, Command] = {
        "`status`": ["status", "fleet0"],
        "`broadcast`": ["broadcast", "--job", "fleet0", "key", "value"],
        "`join` of 8 tasks": ["join", "--job", "another", "-n", 8, "--per-host", 8, "/bin/true"],
    }
    contest = Contest("a standing server with many running jobs", runs=7)
    _add_commands(lab, contest, places, commands)

    def listing(jobs: int) -> dict[str, Measure]:
        calls = load("calls", call="jobs", size=jobs, count=5)
        return {"`ListJobs`, C++": partial(lab.figures, calls, places[jobs].env)}

    _add_places(contest, places, listing)
    return contest


def _history(lab: Lab) -> Contest:
    places = {}
    for jobs in lab.size((100, 10_000), (1, 40)):
        places[jobs] = lab.muster.with_env(MUSTER_STATE_DIR=lab.sandbox.root / f"history-{jobs}")
        fill = f"seq {jobs} | xargs -P 4 -I @ muster run --name job@ -n 1 echo hello"
        lab.time(["sh", "-c", fill], env=places[jobs].env, timeout=1200)
    commands: dict[str, Command] = {
        "`status` of the latest": ["status"],
        "`status` by name": ["status", "job1"],
        "`logs` by name": ["logs", "job1"],
        "`run` of 8 tasks": ["run", "-n", 8, "/bin/true"],
    }
    contest = Contest("a state directory with many ended jobs", runs=7)
    _add_commands(lab, contest, places, commands)

    def after_a_run(jobs: int) -> Sample:
        """The first command that follows a new job brings the index up to date."""
        places[jobs]("run", "true")
        return {"time": lab.time(["muster", "status"], env=places[jobs].env).seconds}

    def first_status(jobs: int) -> dict[str, Measure]:
        return {"first `status` of a new job": partial(after_a_run, jobs)}

    _add_places(contest, places, first_status, growth=2)
    return contest


ROWS = {
    "live-jobs": Row("a server with 1,000 running jobs", _live_jobs),
    "history": Row("a state directory with 10,000 ended jobs", _history),
}
