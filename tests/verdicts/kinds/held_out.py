"""A third of the corpus, which the judge's author did not see until the judge was written."""

from verdicts.kind import KILLED, LINE, MANY, PAIR, SEVERAL, TRIO, Kind, Naming, nobody
from verdicts.kinds.jax_and_tensorflow import jax, tensorflow
from verdicts.kinds.pytorch import gloo, trainer


def culprit_and_next(trial):
    return {trial.culprit, (trial.culprit + 1) % trial.size}


def pull_cable(_, cluster, trial):
    cluster[f"n{trial.culprit + 1}"].partition()
    cluster.sandbox.write("cable-pulled", "")


KINDS = [
    gloo("more_gloo_job.loader_worker_killed", [r"DataLoader worker \(pid"]),
    gloo("more_gloo_job.monitored_barrier", [LINE], sizes=TRIO, culprits=slice(1, None)),
    gloo("more_gloo_job.logged_errors", ["ZeroDivisionError"]),
    gloo("more_gloo_job.chained_errors", ["No space left on device"], quick=False),
    gloo("more_gloo_job.dead_prefetcher", [f"{LINE}|UnicodeDecodeError"], quick=False),
    gloo(
        "more_gloo_job.nested_worker_stuck", [LINE], sizes=PAIR, wrappers=["torchrun"], quick=False
    ),
    trainer("more_frameworks_job.lightning_stuck", [LINE]),
    trainer(
        "more_frameworks_job.hugging_face_stops_alone",
        # A backward pass has several collectives under way, and raises either of these.
        ["Timed out waiting|Application timeout caused pair closure"],
        naming=Naming.OPTIONAL,
    ),
    jax("more_frameworks_job.jax_late", [LINE], quick=False),
    tensorflow("more_frameworks_job.tensorflow_killed", [KILLED]),
    Kind("more_nccl_job.shared_memory_full", ["No space left on device|ncclSystemError"]),
    Kind("more_nccl_job.illegal_access", ["illegal memory access"], sizes=(*MANY, 128)),
    Kind("more_nccl_job.frozen", [rf"{LINE}|SIGSTOP|\b(frozen|suspended)\b"]),
    Kind(
        "more_nccl_job.extra_collective",
        [f"{LINE}|collective operation timeout"],
        naming=Naming.OPTIONAL,
        sizes=SEVERAL,
    ),
    Kind("more_nccl_job.endless_retries", [LINE]),
    # Two of three look just like two busy ranks whose third has entered a collective alone.
    Kind(
        "more_nccl_job.two_stuck",
        [LINE],
        guilty=culprit_and_next,
        naming=Naming.HOPED,
        sizes=SEVERAL,
    ),
    Kind("more_nccl_job.wrong_interface", ["No route to host|ncclRemoteError"], guilty=nobody),
    Kind(
        "more_nccl_job.switch_down_during_save",
        ["ncclRemoteError|IBV_WC_RETRY_EXC_ERR"],
        guilty=nobody,
        sizes=SEVERAL,
    ),
    Kind("more_nccl_job.over_memory_limit", ["(?i)memory"], options=["--memory=100M"]),
    Kind("more_nccl_job.skipped_barrier", [r"exited (with code )?0"]),
    Kind(
        "more_nccl_job.cable_pulled",
        ["collective operation timeout|lost|silent|heartbeat"],
        naming=Naming.HOPED,
        sizes=TRIO,
        options=["--heartbeat-timeout=8s"],
        cluster=True,
        interfere=pull_cable,
    ),
]
