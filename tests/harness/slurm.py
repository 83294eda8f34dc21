"""A real Slurm on a test cluster: slurmctld on the head, and slurmd on each host."""

import contextlib
import os
import stat
from pathlib import Path

from harness.cluster import Cluster
from harness.process import ANY, wait_until

_CONFIG = """\
ClusterName=test
SlurmctldHost=head
SlurmUser=root
StateSaveLocation={directory}/state
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/%n.pid
SlurmdSpoolDir={directory}/%n
ProctrackType=proctrack/{proctrack}
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MessageTimeout=60
{gres_types}
NodeName={names} CPUs=8 RealMemory=1000 {gres}
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """Afterwards sbatch, srun and the rest work on every host, which has eight CPUs.

    With `gpus`, each host has that many of type h100, and two of the counted resource "bandwidth".
    Slurm hands them out as it would real ones, but their device files are copies of /dev/null.
    """

    def __init__(self, cluster: Cluster, gpus: int = 0, proctrack: str = "linuxproc") -> None:
        self.cluster = cluster
        self._head = head = cluster.head
        directory = cluster.directory / "slurm"
        directory.mkdir()
        config = directory / "slurm.conf"
        config.write_text(
            _CONFIG.format(
                directory=directory,
                proctrack=proctrack,
                names=cluster.names,
                gres_types="GresTypes=gpu,bandwidth" if gpus else "",
                gres=f"Gres=gpu:h100:{gpus},bandwidth:2" if gpus else "",
            )
        )
        for index in range(gpus):
            os.mknod(directory / f"nvidia{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        if gpus:
            (directory / "gres.conf").write_text(
                f"Name=gpu Type=h100 File={directory}/nvidia[0-{gpus - 1}]\n"
                "Name=bandwidth Count=2 Flags=CountOnly\n"
            )
        cluster.sandbox.env["SLURM_CONF"] = str(config)

        # The hosts share /run, so one munged serves them all.
        munge = head.path("/run/munge")
        munge.mkdir()
        (munge / "key").touch(0o600)
        (munge / "key").write_bytes(os.urandom(128))
        files = [f"--{name}-file=/run/munge/{name}" for name in ("key", "pid", "seed", "log")]
        head.start("munged", "--foreground", "--force", *files)
        wait_until((munge / "munge.socket.2").exists, "munged")

        head.start("slurmctld", "-D").wait_for("Running as primary controller")
        for host in cluster:
            host.start("slurmd", "-D")
        wait_until(lambda: self._ask("sinfo", "-h", "-o%t") == "idle", "idle nodes")

    def submit(self, *args: object, **env: object) -> str:
        """Calls sbatch, and returns the job's id."""
        return self._head.run("sbatch", "--parsable", *args, env=env).out.strip()

    def output(self, job: str) -> str:
        with contextlib.suppress(FileNotFoundError):
            return Path(self._head.cwd, f"slurm-{job}.out").read_text()
        return ""

    def wait_for(self, job: str, text: str, count: int = 1) -> None:
        try:
            wait_until(lambda: self.output(job).count(text) >= count, f"{count} of {text!r}")
        except AssertionError as error:
            error.add_note(self.output(job))
            raise

    def wait_end(self, job: str) -> tuple[str, int]:
        """Returns the job's state, such as COMPLETED, and its script's exit status."""
        wait_until(lambda: not self._ask("squeue", "-h", "-j", job), f"the end of job {job}")
        # A heterogeneous job has a record for each component, and the first ran the script.
        words = self._ask("scontrol", "show", "job", job).split("\n\n")[0].split()
        fields = dict(word.split("=", 1) for word in words if "=" in word)
        return fields["JobState"], int(fields["ExitCode"].split(":")[0])

    def requeue(self, job: str) -> None:
        """Requeues a job, without the two minutes for which Slurm would hold it back."""
        self._head.run("scontrol", "requeue", job)
        wait_until(lambda: self._ask("squeue", "-h", "-j", job, "-o%t") == "PD", "the requeue")
        self._head.run("scontrol", "update", f"JobId={job}", "StartTime=now+2")

    def _ask(self, *args: str) -> str:
        process = self._head.run(*args, code=ANY)
        self._head.started.remove(process)
        return process.out.strip()
