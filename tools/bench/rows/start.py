"""Starting and ending a job whose tasks do next to nothing."""

from functools import partial

from contest import Contest, Measure, Sample, Target, expect, faster, within
from harness import REPOSITORY
from lab import Lab, Row
from launchers import LAUNCHERS, Job, where

TRUE = ["/bin/true"]


def _contest(lab: Lab, per_host: int, peers: list[str], targets: list[Target]) -> Contest:
    job = Job(TRUE, per_host * max(len(lab.hosts), 1))

    def launch(name: str) -> Sample:
        timeout = 60 if name == "torchrun" else 20
        return {"time": lab.time(LAUNCHERS[name](lab, job), timeout=timeout).seconds}

    def spawn() -> Sample:
        return {"time": lab.time(TRUE, copies=job.tasks).seconds}

    contestants: dict[str, Measure] = (
        {"floor: pdsh true": partial(launch, "pdsh")} if lab.hosts else {"floor: spawn": spawn}
    )
    contestants |= {name: partial(launch, name) for name in ["Muster", *peers]}
    title = f"start and end {job.tasks} `/bin/true` {where(lab)}"
    return Contest(title, contestants, targets, runs=7 if lab.hosts else 41)


def _start_8(lab: Lab) -> Contest:
    targets = [within("Muster", 1.5, "Hydra"), faster("Muster", 150, "torchrun")]
    return _contest(lab, 8, ["Hydra", "Open MPI", "torchrun"], targets)


def _start_64(lab: Lab) -> Contest:
    return _contest(lab, lab.size(64, 4), ["Hydra", "torchrun"], [within("Muster", 1.5, "Hydra")])


def _ssh_16(lab: Lab) -> Contest:
    return _contest(lab, 8, ["Hydra", "Open MPI"], [within("Muster", 1.25, "Hydra")])


def _ssh_8(lab: Lab) -> Contest:
    return _contest(lab, 8, ["Hydra", "torchrun"], [faster("Muster", 25, "torchrun")])


def _mpi_16(lab: Lab) -> Contest:
    program = lab.sandbox.cwd / "all_reduce"
    lab.head.run(
        "mpicc.mpich", "-O2", REPOSITORY / "tools/bench/workers/all_reduce.c", "-o", program
    )
    job = Job([program], 4 * len(lab.hosts))

    def launch(name: str) -> Sample:
        seconds = lab.time(LAUNCHERS[name](lab, job), timeout=120).seconds
        wanted = [str(job.tasks), str(sum(range(job.tasks)))]
        expect("the world's size and sum", lab.output.read_text().split()[-2:], wanted)
        return {"time": seconds}

    title = f"start and end {job.tasks} ranks of MPICH with one all-reduce {where(lab)}"
    contestants: dict[str, Measure] = {name: partial(launch, name) for name in ("Muster", "Hydra")}
    return Contest(title, contestants, [within("Muster", 1.25, "Hydra")], budget=60)


def _exec_64(lab: Lab) -> Contest:
    commands = {
        "Muster": ["muster", "exec", "-H", lab.cluster.names, "/bin/hostname"],
        "pdsh": LAUNCHERS["pdsh"](lab, Job(["/bin/hostname"], len(lab.hosts))),
    }

    def run(name: str) -> Sample:
        seconds = lab.time(commands[name]).seconds
        answers = [line.split()[-1] for line in lab.output.read_text().splitlines()]
        expect("the hosts that answered", sorted(answers), sorted(lab.hosts))
        return {"time": seconds}

    contestants: dict[str, Measure] = {name: partial(run, name) for name in commands}
    title = f"run `hostname` once {where(lab)}"
    return Contest(title, contestants, [within("Muster", 1.2, "pdsh")], budget=60)


ROWS = {
    "start-8": Row("start and end 8 local tasks", _start_8),
    "start-64": Row("start and end 64 local tasks", _start_64),
    "ssh-16": Row("start and end 8 tasks on each of 16 ssh hosts", _ssh_16, hosts=16),
    "ssh-8": Row("start and end 8 tasks on each of 8 ssh hosts", _ssh_8, hosts=8),
    "exec-64": Row("one command on each of 64 ssh hosts", _exec_64, hosts=64),
    "mpi-16": Row("an MPI program with 4 ranks on each of 16 ssh hosts", _mpi_16, hosts=16),
}
