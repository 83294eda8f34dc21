"""NCCL and CUDA, through the stand-in for PyTorch in programs/site-packages."""

from verdicts.kind import KILLED, LINE, MANY, SEVERAL, Kind, Naming, nobody

STALL = ["--stall-timeout=5s"]

KINDS = [
    Kind("nccl_job.own_reset", ["ConnectionResetError"], sizes=(*MANY, 200)),
    Kind("nccl_job.long_dump", [LINE]),
    Kind("nccl_job.staggered_watchdogs", [LINE], sizes=SEVERAL),
    Kind("nccl_job.waiters_in_own_code", [LINE], sizes=SEVERAL),
    Kind("nccl_job.dump_signal", [LINE], sizes=(*MANY, 128)),
    Kind("nccl_job.no_unique_id", [LINE], culprits=slice(1)),
    Kind("nccl_job.killed", [KILLED]),
    Kind(
        "nccl_job.bad_nic",
        ["port error|IBV_WC_RETRY_EXC_ERR"],
        naming=Naming.HOPED,
        sizes=SEVERAL,
    ),
    Kind("nccl_job.switch_down", ["ncclRemoteError|IBV_WC_RETRY_EXC_ERR"], guilty=nobody),
    Kind("nccl_job.all_time_out", ["collective operation timeout"], guilty=nobody),
    Kind("nccl_job.stall", [LINE], options=STALL, sizes=SEVERAL),
    Kind("nccl_job.stall_of_all", ["all_reduce"], guilty=nobody, options=STALL, sizes=SEVERAL),
    Kind("nccl_job.out_of_memory", ["CUDA out of memory"]),
    Kind("nccl_job.device_assert", ["device-side assert triggered|srcIndex < srcSelectDimSize"]),
    Kind("nccl_job.ecc_error", ["uncorrectable ECC error"]),
]
