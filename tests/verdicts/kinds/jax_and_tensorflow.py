"""Real JAX and TensorFlow, and a stand-in for JAX at a size that the real one cannot afford."""

from functools import partial

from verdicts.kind import FEW, HUNDREDS, KILLED, PAIR, Kind

jax = partial(Kind, environment="tensorflow", sizes=FEW, options=["--framework=jax,torch"])
tensorflow = partial(Kind, environment="tensorflow", sizes=PAIR, quick=False)

KINDS = [
    jax("jax_job.exception", ["ValueError: bad batch"]),
    jax("jax_job.killed", [KILLED], quick=False),
    Kind("jax_job.exception_among_hundreds", ["ValueError: bad batch"], sizes=HUNDREDS),
    tensorflow("tensorflow_job.missing_file", ["NotFoundError.*shard-7"]),
]
