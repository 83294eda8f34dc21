"""TensorFlow's MultiWorkerMirroredStrategy, which reads TF_CONFIG.

muster run -H n1,n2 -- python tf_mirrored.py
"""

import tensorflow as tf


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    index = strategy.cluster_resolver.task_id
    tf.random.set_seed(index)
    with strategy.scope():
        weights = tf.Variable(tf.zeros(4), aggregation=tf.VariableAggregation.MEAN)

    def step() -> None:
        inputs = tf.random.normal((32, 4))
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.reduce_sum(inputs * weights - inputs, axis=1) ** 2)
        weights.assign_sub(0.1 * tape.gradient(loss, weights))

    for _ in range(10):
        strategy.run(step)
    print(f"rank {index} of {strategy.num_replicas_in_sync} weights {weights.numpy().sum()}")


if __name__ == "__main__":
    main()
