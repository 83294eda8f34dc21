"""In-graph training: one driver places a graph on tasks that run tf_server.py.

From outside the job, given its name:

    python tf_driver.py graph

Or as the job's own chief, whose end stops the servers:

    muster join -f tf_in_graph.yaml --task chief:0
"""

import os
import subprocess
import sys

import tensorflow as tf


def main() -> None:
    muster = os.environ.get("MUSTER_BIN", "muster")
    # Each line is like "/job:worker/task:0 grpc://10.0.0.5:41234".
    spec = subprocess.check_output([muster, "spec", "--targets", *sys.argv[1:]], text=True)
    targets = {line.split()[0]: line.split()[-1] for line in spec.splitlines()}

    with tf.Graph().as_default():
        with tf.device("/job:ps/task:0"):
            base = tf.Variable(6)
        with tf.device("/job:worker/task:0"):
            product = base * 7
        # Without the filters, a session waits for a server in every task, the chief included.
        config = tf.compat.v1.ConfigProto(device_filters=["/job:ps", "/job:worker"])
        with tf.compat.v1.Session(targets["/job:worker/task:0"], config=config) as session:
            session.run(base.initializer)
            print(f"{product.device} computed {session.run(product)}")


if __name__ == "__main__":
    main()
