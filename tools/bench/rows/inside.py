"""Looking inside tasks: how soon a hang or a slow rank is named, and what the looking costs.

The jobs are those of the tests, from tests/programs.
"""

import subprocess
import time
from functools import partial

from contest import Contest, Sample, TooSlowError, at_most, expect, faster
from harness import REPOSITORY, Process, hangs, wait_until
from lab import Command, Lab, Row
from launchers import LAUNCHERS, Job, where
from usage import idle_cpu

RANKS = 4
# Seconds until a run that has named nobody is cut off.
TIMEOUT = 60
# Steps of a tenth of a second, for longer than any run takes.
STEADY = ("healthy.py", "--step-seconds", 0.1, "--steps", 6000)
# All hosts of a lab see all processes, so each task says which host it is on.
SLEEPER = """\
    import os, time
    with open(f"pids.{os.uname().nodename}", "a") as file:
        file.write(f"{os.getpid()}\\n")
    print("asleep", flush=True); time.sleep(3600)
    """
SLEEPING_LINE = "sleeper.py:4"


def _start_training(lab: Lab, program: Command, note: str) -> tuple[Process, float]:
    """Returns once every rank has written its time to the file `note`, with the latest of them."""
    hangs.copy_programs(lab.sandbox)
    file = lab.sandbox.cwd / note
    file.unlink(missing_ok=True)
    job = Job([lab.torch / "bin/python", *program], RANKS)
    run = lab.head.start(*LAUNCHERS["Muster"](lab, job))

    def noted() -> float | None:
        assert run.code is None, run
        times = hangs.noted_times(file)
        return max(times) if len(times) == RANKS else None

    return run, wait_until(noted, f"every rank to write {note}")


def _until_notice(lab: Lab, fault: str) -> Sample:
    run, began = _start_training(lab, ["train.py", fault, 2], "hang_began")
    try:
        summary = run.wait_for(hangs.NOTICE, timeout=TIMEOUT)[1]
    except AssertionError:
        assert run.code is None, run
        raise TooSlowError(TIMEOUT) from None
    seconds = time.time() - began
    accused = [(one.tasks, set(one.lines[:1])) for one in hangs.accusations(summary)]
    expect("accused", accused, [("worker:2", hangs.marked_lines("train.py", fault))])
    return {"time": seconds}


def _hang(lab: Lab) -> Contest:
    faults = {"stuck data loader": "loader", "deadlock that holds the GIL": "deadlock"}
    return Contest(
        f"one of 4 DDP ranks {where(lab)} hangs, until `run` shows its line",
        {name: partial(_until_notice, lab, fault) for name, fault in faults.items()},
        [at_most(name, "time", 10) for name in faults],
        budget=60,
    )


def _first_stragglers(lab: Lab, run: Process, deadline: float) -> str:
    """Whom `status` names first, or "" if it names nobody until that time.time()."""
    while time.time() < deadline:
        assert run.code is None, run
        if stragglers := lab.muster.status()["stragglers"]:
            return stragglers
        time.sleep(0.25)
    return ""


def _until_named(lab: Lab) -> Sample:
    run, began = _start_training(lab, [*STEADY, "--slow-rank", 1], "training_began")
    if not (stragglers := _first_stragglers(lab, run, began + TIMEOUT)):
        raise TooSlowError(TIMEOUT)
    expect("stragglers", stragglers, "worker:1")
    return {"time": time.time() - began}


def _named_when_even(lab: Lab) -> Sample:
    run, began = _start_training(lab, STEADY, "training_began")
    return {"false alarms": int(bool(_first_stragglers(lab, run, began + lab.size(30, 2))))}


def _straggler(lab: Lab) -> Contest:
    return Contest(
        f"4 DDP ranks {where(lab)}, from their first step until `status` names a straggler",
        {
            "one is 30% slower": partial(_until_named, lab),
            "all are even": partial(_named_when_even, lab),
        },
        [at_most("one is 30% slower", "time", 25), at_most("all are even", "false alarms", 0)],
        runs=3,
        budget=120,
    )


def _muster_stacks(lab: Lab, tasks: int) -> Sample:
    seconds = lab.time(["muster", "stacks"]).seconds
    output = lab.output.read_text()
    for wanted in (f"worker:0-{tasks - 1}", SLEEPING_LINE):
        expect(f"{wanted} is shown", wanted in output, True)
    return {"time": seconds}


def _py_spy_stacks(lab: Lab, tasks: int, py_spy: str) -> Sample:
    dump_all = f"xargs -n 1 {py_spy} dump --pid <{lab.sandbox.cwd}/pids.%h"
    seconds = lab.time(LAUNCHERS["pdsh"](lab, Job([dump_all], len(lab.hosts)))).seconds
    expect("stacks", lab.output.read_text().count(SLEEPING_LINE), tasks)
    return {"time": seconds}


def _stacks(lab: Lab) -> Contest:
    find = [str(REPOSITORY / "tools/environment.sh"), "--find", "py-spy"]
    py_spy = subprocess.check_output(find, text=True).strip() + "/bin/py-spy"
    tasks = len(lab.hosts) * lab.size(8, 2)
    # One job serves all turns, and ends with the lab.
    job = Job(["/usr/bin/python3", lab.sandbox.write("sleeper.py", SLEEPER)], tasks)
    lab.head.start(*LAUNCHERS["Muster"](lab, job)).wait_for("asleep", tasks)
    job_id = lab.muster.status()["id"]
    lab.muster("ticket", "--job", job_id, "-o", "job.ticket")
    client = lab.worker("client_stacks.py", "job.ticket", "sleeper.py")
    return Contest(
        f"the stacks of {tasks} Python tasks {where(lab)}",
        {
            "Muster": partial(_muster_stacks, lab, tasks),
            "Python client": partial(lab.figures, client),
            "pdsh with py-spy": partial(_py_spy_stacks, lab, tasks, py_spy),
        },
        [faster(name, 5, "pdsh with py-spy") for name in ("Muster", "Python client")],
        budget=20,
    )


def _cost_of_watching(lab: Lab) -> Sample:
    _start_training(lab, STEADY, "training_began")
    pids = [p.pid for p in lab.cluster["n1"].processes() if p.name not in ("python", "sshd")]
    expect("Muster runs there", bool(pids), True)
    return {"CPU a minute": idle_cpu(lab.size(20, 1), *pids) / RANKS}


def _watch_cost(lab: Lab) -> Contest:
    return Contest(
        "Muster's CPU a minute for each task, on an ssh host where 4 DDP ranks train",
        {"Muster": partial(_cost_of_watching, lab)},
        # That is 0.5% of a core.
        [at_most("Muster", "CPU a minute", 0.3)],
        runs=3,
        budget=60,
    )


ROWS = {
    "hang": Row("a rank hangs, until its line is on the screen", _hang, hosts=2),
    "straggler": Row("a rank is 30% slower, until it is named", _straggler, hosts=2),
    "stacks": Row("the stacks of 128 Python tasks on 16 hosts", _stacks, hosts=16),
    "watch-cost": Row("what watching a training loop costs", _watch_cost, hosts=1),
}
