"""Real TensorFlow, with MultiWorkerMirroredStrategy."""

import tensorflow as tf
from scenario import GUILTY, line_up, main


def start():
    """Joins the cluster, and returns a function that makes one step."""
    line_up()
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    @tf.function(autograph=False)
    def step():
        return strategy.reduce("SUM", strategy.run(tf.ones, args=((),)), None)

    step()
    step()
    return step


def missing_file():
    """A worker fails in an operation of its own, with an error of the class that peers raise."""
    step = start()
    if GUILTY:
        tf.io.read_file("shard-7.tfrecord")
    for _ in range(100):
        step()


if __name__ == "__main__":
    main(globals())
