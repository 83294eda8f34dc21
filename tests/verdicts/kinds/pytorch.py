"""Real PyTorch over Gloo, alone and under torchrun, the Hugging Face Trainer and Lightning."""

from functools import partial

from verdicts.kind import FEW, LINE, PAIR, SHELL_WRAPPERS, TRIO, Kind, nobody

gloo = partial(Kind, environment="torch", sizes=FEW)
trainer = partial(Kind, environment="torch", sizes=PAIR, quick=False)

KINDS = [
    gloo("gloo_job.exception", ["ValueError: bad batch"], wrappers=(*SHELL_WRAPPERS, "torchrun")),
    gloo("gloo_job.slow_cleanup", ["ValueError: bad batch"], wrappers=("tee", "stdout")),
    gloo("gloo_job.download_reset", ["ConnectionResetError"]),
    gloo("gloo_job.port_taken", ["failed to listen"], culprits=slice(1)),
    gloo("gloo_job.busy_in_store", [LINE]),
    gloo("gloo_job.busy_in_collective", [LINE], sizes=TRIO),
    gloo("gloo_job.busy_at_start", [LINE]),
    gloo("gloo_job.timeout_retried", [LINE], quick=False),
    gloo("gloo_job.left_early", [r"exited (with code )?0"]),
    gloo("gloo_job.segfault", [LINE, r"SIGSEGV|Segmentation fault"], quick=False),
    gloo("gloo_job.deadlock", ["Timed out waiting"], guilty=nobody),
    gloo(
        "gloo_job.nested_worker_raises",
        ["KeyError: 'labels'"],
        sizes=PAIR,
        wrappers=["torchrun"],
        workers=2,
    ),
    trainer("hugging_face_job.bad_sample", ["OSError: image file is truncated"]),
    trainer("hugging_face_job.stuck_callback", [LINE]),
    trainer("lightning_job.exception", ["FloatingPointError: the loss is nan"]),
]
