"""The dashboard's page, in Chromium, which shares this machine's cores with everything else."""

import itertools
import re
from functools import partial
from subprocess import DEVNULL

from contest import Contest, Sample, at_most, within
from harness import REPOSITORY, wait_until
from lab import FLEET, Command, Lab, Row

LAST_LINES = ".log .block:last-child"


def _open_page(place: str, selector: str, pattern: str, seconds: int = 0) -> Command:
    """Debian's own Python has Debian's Selenium."""
    path = f"PYTHONPATH={REPOSITORY}/tests:{REPOSITORY}/tools/bench"
    script = REPOSITORY / "tools/bench/workers/open_page.py"
    return ["env", path, "/usr/bin/python3", "-B", script, place, selector, pattern, seconds]


def _map(lab: Lab) -> Contest:
    def measure(tasks: int) -> Sample:
        server = lab.muster.serve()
        lab.fleet(server, tasks // 8)
        page = _open_page(f"job={FLEET}", ".readout", f"^{tasks:,} tasks on")
        return lab.figures(page, env=server.env)

    contestants = {f"{n:,} tasks": partial(measure, n) for n in lab.size((4096, 65536), (64,))}
    targets = [at_most(name, "time", 2) for name in contestants]
    return Contest("a running job's page is drawn", {**contestants}, targets, runs=3, budget=60)


def _log(lab: Lab) -> Contest:
    server = lab.muster.serve()
    megabytes = lab.size(5000, 5)
    task = f"""yes {"x" * 99} | head -n {megabytes * 10**6 // 100 // 8}; echo the end
        muster barrier printed; muster broadcast printed; muster wait go"""
    server.join("flood", "-n", 8, "--per-host", 8, "sh", "-c", task, stdout=DEVNULL)
    server.wait_status(bool, "flood")
    server("wait", "--job", "flood", "printed", timeout=1200)
    wait_until(lambda: server("logs", "flood", "-n", 1).out.count("the end") == 8, timeout=600)
    page = _open_page("job=flood&view=logs", LAST_LINES, "the end$")
    name = f"{megabytes:,} MB"
    contestants = {name: partial(lab.figures, page, env=server.env)}
    return Contest("a log opens at its end", {**contestants}, [at_most(name, "time", 1)], budget=30)


def _cost(lab: Lab) -> Contest:
    server = lab.muster.serve()
    names = (f"steps{number}" for number in itertools.count())

    def measure(view: str | None) -> Sample:
        name = next(names)
        if view is not None:
            page = _open_page(f"job={name}&view={view}", "h1", name, seconds=600)
            lab.head.start(*page, env=server.env).wait_for("ready")
        task = lab.worker("steps.py", lab.size(1000, 20))
        join = ["muster", "join", "--job", name, "-n", 4, "--per-host", 4, *task]
        lab.time(join, env=server.env, timeout=120)
        return {"time": max(map(float, re.findall(r"took (\S+)", lab.output.read_text())))}

    views = {"no page": None, "the overview open": "", "the log open": "logs"}
    contestants = {name: partial(measure, view) for name, view in views.items()}
    targets = [within(name, 1.05, "no page") for name in list(views)[1:]]
    return Contest("1,000 steps of 4 tasks", {**contestants}, targets, runs=3, budget=60)


def _growth(lab: Lab) -> Contest:
    seconds = lab.size(90, 2)

    def watch_log() -> Sample:
        server = lab.muster.serve()
        task = "while seq -f 'step %.0f loss 0.693147' 100; do sleep 0.1; done"
        server.join("loud", "-n", 1, "sh", "-c", task, stdout=DEVNULL)
        page = _open_page("job=loud&view=logs", LAST_LINES, "step", seconds)
        return lab.figures(page, env=server.env)

    def watch_map() -> Sample:
        server = lab.muster.serve()
        lab.fleet(server, lab.size(512, 8))
        return lab.figures(_open_page(f"job={FLEET}", ".readout", "tasks", seconds), env=server.env)

    contestants = {"a log of 1,000 lines a second": watch_log, "the map of 4,096 tasks": watch_map}
    # A page that kept every line would grow by over 100 MiB. Its garbage varies by about 10.
    targets = [
        at_most(name, f"{part}'s growth in memory", limit * 2**20)
        for name in contestants
        for part, limit in (("page", 24), ("dashboard", 8))
    ]
    return Contest(f"a page stays open for {seconds} s", {**contestants}, targets, runs=1)


ROWS = {
    "page-map": Row("the dashboard draws a job of 65,536 tasks", _map),
    "page-log": Row("the dashboard opens a log of 5 GB", _log),
    "page-cost": Row("what an open page costs a job", _cost),
    "page-growth": Row("the memory of an open page", _growth),
}
