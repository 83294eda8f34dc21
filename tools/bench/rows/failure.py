"""How soon a launcher acts on a failed task, or on an order to stop.

The tasks note the times themselves, so that start-up is not counted.
"""

import os
import shutil
import time
from functools import partial
from pathlib import Path

from contest import Contest, Sample, Target, TooSlowError, WrongResultError, expect, faster
from harness import REPOSITORY, Process, Server, wait_until
from harness.warm import await_standbys
from lab import Lab, Row
from launchers import LAUNCHERS, Job, where
from rows.output import LINE

TASKS = 8
RANKS = 4
# Rank 5 fails once, on the word. The others would run on.
FAILING = """\
    #!/bin/bash
    cd "$1"
    echo $EPOCHREALTIME >>started
    if [[ ${RANK-}${PMI_RANK-}${OMPI_COMM_WORLD_RANK-} == 5 && ! -e failed ]]; then
      read -r <word
      echo $EPOCHREALTIME >failed
      exit 7
    fi
    exec sleep 600
    """
# Notes when it is told to stop. The rest of its arguments run meanwhile.
STOPPABLE = """\
    #!/bin/bash
    cd "$1"
    trap 'echo $EPOCHREALTIME >>stopped; exit' TERM
    "${@:2}" &
    echo $EPOCHREALTIME >>started
    wait
    """
# Long enough to tell a launcher that is slow from one that waits for the other tasks.
TIMEOUTS = {"Hydra": 3}


def _fresh_notes(lab: Lab) -> Path:
    notes = lab.sandbox.cwd / "notes"
    shutil.rmtree(notes, ignore_errors=True)
    notes.mkdir()
    os.mkfifo(notes / "word")
    return notes


def _times(file: Path) -> list[float]:
    return [float(word) for word in file.read_text().split()] if file.exists() else []


def _await_times(launcher: Process, file: Path, count: int, timeout: float = 60) -> list[float]:
    def noted() -> list[float]:
        ended = launcher.code is not None
        times = _times(file)
        assert len(times) >= count or not ended, f"only {len(times)} tasks {file.name}: {launcher}"
        return times if len(times) >= count else []

    return wait_until(noted, f"{count} tasks to have {file.name}", timeout)


def _fail_one(lab: Lab, name: str, restarts: int) -> tuple[Process, Path]:
    """Starts a job, lets it settle, and tells one task to fail."""
    notes = _fresh_notes(lab)
    job = Job([lab.sandbox.write("failing", FAILING), notes], TASKS, restarts=restarts)
    # A shell notes the launcher's end, since Python would notice it late.
    noting = f'"$@"; echo $EPOCHREALTIME $? >{notes}/returned'
    launcher = lab.head.start("bash", "-c", noting, "bash", *LAUNCHERS[name](lab, job))
    _await_times(launcher, notes / "started", TASKS)
    time.sleep(0.2)
    (notes / "word").write_text("fail\n")
    return launcher, notes


def _until_return(lab: Lab, name: str) -> Sample:
    launcher, notes = _fail_one(lab, name, restarts=0)
    timeout = TIMEOUTS.get(name, lab.size(11, 3))
    try:
        wait_until(lambda: launcher.code is not None, timeout=timeout)
    except AssertionError:
        raise TooSlowError(timeout) from None
    returned, code = _times(notes / "returned")
    if code == 0 or (name == "Muster" and code != 7):
        raise WrongResultError(f"exit status {code:g} from {launcher}")
    if name == "Muster":
        expect("tasks left", [p for p in lab.cluster.processes() if p.name == "sleep"], [])
    return {"time": returned - _times(notes / "failed")[0]}


def _until_restart(lab: Lab, name: str) -> Sample:
    launcher, notes = _fail_one(lab, name, restarts=1)
    started = _await_times(launcher, notes / "started", 2 * TASKS)
    expect("starts", len(started), 2 * TASKS)
    return {"time": max(started) - _times(notes / "failed")[0]}


def _failure(lab: Lab) -> Contest:
    names = ("Muster", "Open MPI", "Hydra", "torchrun")
    return Contest(
        f"one of 8 tasks {where(lab)} exits 7, until the launcher returns",
        {name: partial(_until_return, lab, name) for name in names},
        [faster("Muster", 10, "Open MPI")],
    )


def _restart(times: int, lab: Lab) -> Contest:
    return Contest(
        f"one of 8 tasks {where(lab)} exits 7, until all run again",
        {name: partial(_until_restart, lab, name) for name in ("Muster", "torchrun")},
        [faster("Muster", times, "torchrun")],
        budget=6,
    )


def _until_step(lab: Lab, name: str, *options: str, server: Server | None = None) -> Sample:
    notes = _fresh_notes(lab)
    script = REPOSITORY / "tools/bench/workers/crashes.py"
    # Without this, torchrun's second attempt finds the first one's keys, and Gloo hangs.
    setting = "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1" if name == "torchrun" else None
    python = [lab.torch / "bin/python", script, notes]
    job = Job([*options, *python], RANKS, restarts=1, variable=setting)
    launcher = lab.head.start(*LAUNCHERS[name](lab, job), env=server and server.env)
    _await_times(launcher, notes / "stepped", RANKS)
    if "--warm" in options:
        await_standbys(lab.cluster.processes, RANKS)
    time.sleep(0.5)
    (notes / "fail").touch()
    stepped = _await_times(launcher, notes / "stepped", 2 * RANKS)
    if name == "Muster":
        expect("warm starts", launcher.wait().err.count("warm start"), RANKS * bool(options))
    return {"time": max(stepped) - _times(notes / "failed")[0]}


def _resume(lab: Lab) -> Contest:
    server = lab.muster.serve()
    warm = {
        "Muster --warm": partial(_until_step, lab, "Muster", "--warm"),
        "--warm, standing server": partial(_until_step, lab, "Muster", "--warm", server=server),
    }
    cold = {name: partial(_until_step, lab, name) for name in ("Muster", "torchrun")}
    return Contest(
        f"one of 4 DDP ranks {where(lab)} crashes, until the next optimizer step",
        {**warm, **cold},
        [faster(name, 6, "torchrun") for name in warm],
        budget=90,
    )


def _until_stopped(lab: Lab, *work: str) -> Sample:
    notes = _fresh_notes(lab)
    job = Job([lab.sandbox.write("stoppable", STOPPABLE), notes, *work], TASKS)
    with (notes / "output").open("wb") as out:
        launcher = lab.head.start(*LAUNCHERS["Muster"](lab, job), stdout=out)
    _await_times(launcher, notes / "started", TASKS)
    time.sleep(0.5)
    expect("there is output", (notes / "output").stat().st_size > 0, work[0] != "sleep")
    order = lab.time(["muster", "stop", "--no-wait"])
    stopped = _await_times(launcher, notes / "stopped", TASKS)
    launcher.wait(128 + 15)
    lab.forget_jobs()
    return {"time": max(stopped) - order.began_at}


def _stop(lab: Lab) -> Contest:
    # Bounded, should the order never come; it is far more than half a second's worth.
    flood = ("sh", "-c", f"yes {LINE} | head -c 500M; exec sleep 600")
    return Contest(
        f"from `muster stop` until the last of 8 tasks {where(lab)} has its signal",
        {
            "idle": partial(_until_stopped, lab, "sleep", "600"),
            "in a flood": partial(_until_stopped, lab, *flood),
        },
        [Target("within twice the idle time and 50 ms", "in a flood", ("idle",), 2, 0.05)],
        budget=6,
    )


ROWS = {
    "failure": Row("a task fails, until the launcher returns", _failure, hosts=4),
    "restart": Row("a task fails, until all run again", partial(_restart, 20), hosts=4),
    "restart-local": Row("the same on one host", partial(_restart, 5)),
    "resume": Row("a DDP rank crashes, until the next optimizer step", _resume, hosts=2),
    "resume-local": Row("the same on one host", _resume),
    "stop": Row("a stop order during a log flood", _stop, hosts=4),
}
