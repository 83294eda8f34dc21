"""Unmodified TensorFlow and JAX scripts, across hosts."""

import json
import signal

from harness import ANY, wait_until
from harness.training import assert_one_world

FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


def test_multi_worker_mirrored_strategy(make_cluster, muster, tensorflow_env):
    hosts = make_cluster(2).names
    assert_one_world(muster("run", "-H", hosts, "--", "python", "tf_mirrored.py").out, 2)


def test_parameter_server_strategy_with_evaluator_and_tensorboard(cluster, muster, tensorflow_env):
    # TensorBoard then stays until the test has seen it, however slow the machine.
    job = cluster.sandbox.cwd / "tf_parameter_server.yaml"
    job.write_text(job.read_text().replace("linger: 30s", "linger: 10m"))
    run = muster.start("run", "-f", job, "-H", cluster.names)

    run.wait_for(r"^\[chief:0\] trained on /job:ps/")
    assert float(run.wait_for(r"^\[evaluator:0\] evaluation loss (.*)")[1]) < 0.1

    url = run.wait_for(r"^muster.*tensorboard.* (http://198\.18\.0\.\d+:\d+)")[1]
    scalars = f"{url}/data/plugin/scalars/scalars?run=evaluation&tag=loss"
    answer = wait_until(lambda: cluster.head.run("python3", "-c", FETCH, scalars, code=ANY).out)
    assert json.loads(answer)[0][2] < 0.1

    for proc in cluster.processes():
        if "--bind_all" in proc.argv:
            proc.kill(signal.SIGTERM)
    run.wait()


def test_a_driver_outside_the_job_finds_its_targets(make_cluster, muster, tensorflow_env):
    cluster = make_cluster(2)
    job = ["--name", "graph", "--role", "ps=1", "--role", "worker=1", "--detach"]
    muster("run", "-H", cluster.names, *job, "--", "python", "tf_server.py")
    driver = cluster.head.run("python", "tf_driver.py", "graph")
    assert driver.out == "/job:worker/task:0 computed 42\n"
    muster("stop", "graph")


def test_a_driver_can_join_the_spec_itself(make_cluster, muster, tensorflow_env):
    cluster = make_cluster(2)
    server = muster.serve()
    tasks = {"n1": "ps:0", "n2": "worker:0", "head": "chief:0"}
    *_, driver = joins = [
        server.on(cluster[host]).start("join", "-f", "tf_in_graph.yaml", "--task", task)
        for host, task in tasks.items()
    ]
    for join in joins:
        join.wait()
    assert driver.tasks["chief:0"] == ["/job:worker/task:0 computed 42"]


def test_tensorflow_reads_the_rpc_layer(muster, tensorflow_env):
    script = """import tensorflow as tf
print(tf.distribute.cluster_resolver.TFConfigClusterResolver().rpc_layer)"""
    run = muster("run", "-n", 1, "--rpc-layer", "grpc+verbs", "--", "python", "-c", script)
    assert run.tasks["worker:0"] == ["grpc+verbs"]


def test_jax_initializes_with_no_arguments(make_cluster, muster, tensorflow_env):
    hosts = make_cluster(2).names
    run = muster("run", "-H", hosts, "--framework", "jax", "--", "python", "train_jax.py")
    assert_one_world(run.out, 2)


MIRRORED_STEPS = """import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
step = tf.function(lambda: strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), None))
"""
JAX_STEPS = """import jax
from jax.experimental.multihost_utils import process_allgather
jax.distributed.initialize(shutdown_timeout_seconds=5)
step = lambda: process_allgather(jax.numpy.ones(1))
"""


def failing(steps, task, how):
    return f"""{steps}import os
step()
step()
if os.environ["MUSTER_TASK_INDEX"] == "{task}":
    {how}
while True:
    step()
"""


def test_the_mirrored_worker_that_left_is_named(muster, tensorflow_env):
    script = failing(MIRRORED_STEPS, 0, "os._exit(0)")
    run = muster("run", "-n", 2, "--", "python", "-c", script, code=ANY)
    assert run.code != 0
    assert "at fault: worker:0" in run.err


def test_the_jax_process_that_raised_is_named(muster, tensorflow_env):
    script = failing(JAX_STEPS, 1, "raise ValueError('bad batch')")
    run = muster("run", "-n", 3, "--framework", "jax", "--", "python", "-c", script, code=ANY)
    assert run.code != 0
    assert "at fault: worker:1" in run.err
