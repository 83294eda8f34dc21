"""JAX, with a bare initialize(). One batch is sharded over every process's devices.

muster run -H n1,n2 --framework jax -- python train_jax.py
"""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def loss(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return ((inputs @ weights - inputs.sum(axis=1)) ** 2).mean()


def main() -> None:
    jax.distributed.initialize()
    sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
    step = jax.jit(lambda weights, inputs: weights - 0.1 * jax.grad(loss)(weights, inputs))
    data = np.random.default_rng(jax.process_index())
    weights = np.zeros(4, np.float32)
    for _ in range(10):
        mine = data.standard_normal((32, 4), np.float32)
        weights = step(weights, jax.make_array_from_process_local_data(sharding, mine))
    print(f"rank {jax.process_index()} of {jax.process_count()} weights {weights.sum()}")


if __name__ == "__main__":
    main()
