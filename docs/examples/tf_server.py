"""A stock TensorFlow server, for in-graph training. tf_driver.py sends it work.

muster run -H n1,n2 --name graph --role ps=1 --role worker=1 --detach -- python tf_server.py
"""

import tensorflow as tf

if __name__ == "__main__":
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id).join()
