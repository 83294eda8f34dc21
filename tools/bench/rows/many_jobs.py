"""Everyday commands where there are many jobs already."""

from functools import partial

from contest import Contest, Measure, Sample, expect
from harness import Muster
from lab import Command, Lab, Row
from rows.calls import add_sizes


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

    usual = min(places)
    add_sizes(contest, "{} jobs", usual, lambda jobs: {"`jobs`": partial(listing, jobs)})
    add_sizes(contest, "{} jobs", usual, others, growth=2)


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
    return contest


def _history(lab: Lab) -> Contest:
    places = {}
    for jobs in lab.size((100, 10_000), (1, 10)):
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
    return contest


ROWS = {
    "live-jobs": Row("a server with 1,000 running jobs", _live_jobs),
    "history": Row("a state directory with 10,000 ended jobs", _history),
}
