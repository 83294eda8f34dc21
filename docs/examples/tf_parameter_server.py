"""TensorFlow's ParameterServerStrategy. One script serves every role in tf_parameter_server.yaml.

The chief drives stock servers in the workers and the ps, and saves a checkpoint in `out`, which
must be on a shared file system. The evaluator scores it, and writes the score for TensorBoard.
"""

import tensorflow as tf

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()


def loss(weights: tf.Variable) -> tf.Tensor:
    inputs = tf.random.normal((32, 4))
    return tf.reduce_mean(tf.reduce_sum(inputs * weights - inputs, axis=1) ** 2)


def serve() -> None:
    tf.distribute.Server(
        resolver.cluster_spec(),
        job_name=resolver.task_type,
        task_index=resolver.task_id,
        protocol=resolver.rpc_layer or "grpc",
    ).join()


def train() -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        weights = tf.Variable(tf.zeros(4))

    @tf.function
    def step() -> None:
        with tf.GradientTape() as tape:
            value = loss(weights)
        weights.assign_sub(0.1 * tape.gradient(value, weights))

    for _ in range(40):
        coordinator.schedule(step)
    coordinator.join()
    tf.train.Checkpoint(weights=weights).save("out/checkpoint")
    print(f"trained on {weights.device}")


def evaluate() -> None:
    weights = tf.Variable(tf.zeros(4))
    tf.train.Checkpoint(weights=weights).restore(next(tf.train.checkpoints_iterator("out")))
    score = loss(weights)
    with tf.summary.create_file_writer("out/evaluation").as_default():
        tf.summary.scalar("loss", score, step=0)
    print(f"evaluation loss {score:.6f}")


if __name__ == "__main__":
    {"chief": train, "evaluator": evaluate, "worker": serve, "ps": serve}[resolver.task_type]()
