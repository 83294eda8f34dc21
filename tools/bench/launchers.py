"""How Muster and each peer are asked to run the same job."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from lab import Command, Lab


@dataclass(frozen=True)
class Job:
    # Absolute paths and plain words, since some peers pass it through a shell in another directory.
    command: Command
    # In all, on the lab's hosts, or on its head if it has none.
    tasks: int
    # Each line of output gets its task's name, as it always does from Muster, pdsh and clush.
    prefixed: bool = False
    restarts: int = 0
    # NAME=VALUE for torchrun itself, on every host.
    variable: str | None = None

    def per_host(self, lab: Lab) -> int:
        return self.tasks // max(len(lab.hosts), 1)


def _muster(lab: Lab, job: Job) -> Command:
    hosts = ["-H", lab.cluster.names, "--per-host", job.per_host(lab)]
    restarts = ["--max-restarts", job.restarts] if job.restarts else []
    return ["muster", "run", *(hosts if lab.hosts else ["-n", job.tasks]), *restarts, *job.command]


def _hydra(lab: Lab, job: Job) -> Command:
    hosts = ["-launcher", "ssh", "-hosts", lab.cluster.names, "-ppn", job.per_host(lab)]
    prefix = ["-prepend-rank"] if job.prefixed else []
    return ["mpiexec.hydra", *(hosts if lab.hosts else []), *prefix, "-n", job.tasks, *job.command]


def _open_mpi(lab: Lab, job: Job) -> Command:
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    if lab.hosts:
        options += ["-H", ",".join(f"{host}:{job.per_host(lab)}" for host in lab.hosts)]
    if job.prefixed:
        options.append("--tag-output")
    return ["mpirun.openmpi", *options, "-n", job.tasks, *job.command]


def _pdsh(lab: Lab, job: Job) -> Command:
    """One task a host."""
    if lab.hosts:
        return ["pdsh", "-S", "-R", "ssh", "-w", lab.cluster.names, *job.command]
    return ["pdsh", "-S", "-R", "exec", "-w", f"t[1-{job.tasks}]", *job.command]


def _clush(lab: Lab, job: Job) -> Command:
    """One task a host."""
    return ["clush", "-S", "--nostdin", "-w", lab.cluster.names, *job.command]


def _torchrun(lab: Lab, job: Job) -> Command:
    """It starts nothing on other hosts, so pdsh starts it there."""
    options = [f"--nproc-per-node={job.per_host(lab)}", f"--max-restarts={job.restarts}"]
    if job.prefixed:
        options.append("--tee=1")
    if lab.hosts:
        options += [f"--nnodes={len(lab.hosts)}", "--rdzv-backend=c10d", "--rdzv-id=bench"]
        options.append(f"--rdzv-endpoint={lab.hosts[0]}:{next(lab.ports)}")
    else:
        options.append("--standalone")
    command = [lab.torch / "bin/torchrun", *options, "--no-python", *job.command]
    if job.variable:
        command = ["env", job.variable, *command]
    if not lab.hosts:
        return command
    line = shlex.join(map(str, ["env", f"TMPDIR={lab.sandbox.cwd}", *command]))
    return _pdsh(lab, Job([line], len(lab.hosts)))


LAUNCHERS: dict[str, Callable[[Lab, Job], Command]] = {
    "Muster": _muster,
    "Hydra": _hydra,
    "Open MPI": _open_mpi,
    "pdsh": _pdsh,
    "clush": _clush,
    "torchrun": _torchrun,
}


def where(lab: Lab) -> str:
    count = len(lab.hosts)
    return f"on {count} ssh host{'s' * (count > 1)}" if count else "on one host"
