"""train_in_jax.py FAULT RANK: a JAX job in which that process falls asleep."""

import sys
import time

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pace import BAD_STEP, FOR_EVER, STEP_SECONDS, STEPS, note_hang


def main():
    jax.distributed.initialize()
    sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
    mean = jax.jit(lambda batch: batch.mean())
    for step in range(STEPS):
        time.sleep(STEP_SECONDS)
        if step == BAD_STEP:
            note_hang()
            if jax.process_index() == int(sys.argv[2]):
                time.sleep(FOR_EVER)  # line: sleep
        batch = jax.make_array_from_process_local_data(sharding, np.ones(4, np.float32))
        assert float(mean(batch)) == 1


if __name__ == "__main__":
    main()
