"""train_in_tensorflow.py FAULT RANK: a TensorFlow job in which that worker falls asleep."""

import sys
import time

import tensorflow as tf

from pace import BAD_STEP, FOR_EVER, STEP_SECONDS, STEPS, note_hang


def main():
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    @tf.function(autograph=False)
    def count_replicas():
        return strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), None)

    for step in range(STEPS):
        time.sleep(STEP_SECONDS)
        if step == BAD_STEP:
            note_hang()
            if strategy.cluster_resolver.task_id == int(sys.argv[2]):
                time.sleep(FOR_EVER)  # line: sleep
        assert float(count_replicas()) == strategy.num_replicas_in_sync


if __name__ == "__main__":
    main()
