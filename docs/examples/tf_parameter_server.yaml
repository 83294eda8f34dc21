# muster run -f tf_parameter_server.yaml -H n1,n2,n3
name: tf-parameter-server
command: [python, tf_parameter_server.py]
# TensorFlow's guide asks for this, so that the chief hears of a worker's failure.
env: {GRPC_FAIL_FAST: use_caller}
roles:
  chief: {count: 1}
  # Workers only serve the chief and never exit, so they are services, like the ps.
  worker: {count: 2, kind: service}
  ps: {count: 1}
  # The job waits for the evaluator to exit. Make one that runs for ever a sidecar.
  evaluator: {count: 1}
  tensorboard:
    command: tensorboard --logdir out --bind_all --port {task_port}
    linger: 30s
