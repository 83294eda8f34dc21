"""Failures that need no framework: of a task's process, of a host, and of the launcher."""

from verdicts.kind import SEVERAL, TRIO, Kind, Naming, everybody, nobody

HEARTBEAT = ["--heartbeat-timeout=5s"]


def send_usr1(muster, _, trial):
    muster("signal", "--task", f"worker:{trial.culprit}", muster.status()["id"], "USR1")


def crash_host(_, cluster, trial):
    cluster[f"n{trial.culprit + 1}"].crash()


def cut_off_launcher(_, cluster, trial):
    for rank in range(trial.size):
        cluster[f"n{rank + 1}"].partition()


KINDS = [
    Kind("plain_job.survived_error", ["code 3"]),
    Kind("plain_job.failed_saves", ["AssertionError: the loss diverged"]),
    Kind(
        "plain_job.same_error_everywhere",
        ["No module named 'flash_attn'"],
        guilty=everybody,
        naming=Naming.OPTIONAL,
    ),
    Kind("plain_job.debugger", ["BdbQuit", "--stdin worker:"], culprits=slice(1, None)),
    Kind(
        "plain_job.signalled",
        ["SIGUSR1", "muster signal"],
        hides=["not sent by Muster"],
        naming=Naming.OPTIONAL,
        sizes=SEVERAL,
        wrappers=("none", "stdout"),
        interfere=send_usr1,
    ),
    Kind(
        "plain_job.host_crash",
        [r"\bn\d\b.*(lost|silent|heartbeat|heard)|(lost|silent|heartbeat|heard).*\bn\d\b"],
        sizes=TRIO,
        options=HEARTBEAT,
        cluster=True,
        interfere=crash_host,
    ),
    Kind(
        "plain_job.launcher_cut_off",
        [r"(?i)\b(all|every)\b.*\bhosts?\b"],
        guilty=nobody,
        sizes=TRIO,
        options=[*HEARTBEAT, "--reconnect-window=8s"],
        cluster=True,
        interfere=cut_off_launcher,
    ),
]
