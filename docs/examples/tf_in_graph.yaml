# All at once:           muster run -f tf_in_graph.yaml -H n1,n2,n3
# Or each where it fits: muster join -f tf_in_graph.yaml --task chief:0
name: tf-in-graph
command: [python, tf_server.py]
roles:
  chief: {count: 1, command: [python, tf_driver.py]}
  worker: {count: 1, kind: service}
  ps: {count: 1}
