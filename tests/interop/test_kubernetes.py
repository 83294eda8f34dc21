"""deploy/kubernetes, on a real API server. harness/kubernetes.py stands in for the kubelet."""

import pytest

from harness import ANY, REPOSITORY, wait_until
from harness.gpus import fake_gpus
from harness.kubernetes import Kubernetes
from harness.training import assert_one_world

MANIFESTS = REPOSITORY / "deploy/kubernetes"


@pytest.fixture
def kubernetes(cluster, binary, kubernetes_env):
    """The server's pod runs on n3, to which its Service's name leads, and the Secret is filled."""
    # It stands in for the device plugin, with one GPU a pod.
    fake_gpus(cluster.sandbox, 1)
    kubernetes = Kubernetes(cluster, binary)
    apply = ["apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFESTS]
    kubernetes.kubectl(*apply)
    for host in cluster:
        names = host.path("/etc/hosts").read_text()
        host.replace_file("/etc/hosts", f"{names}{cluster['n3'].address} muster.default.svc\n")

    (pod,) = kubernetes.pods("muster-", 1)
    kubernetes.run_pod(pod, cluster["n3"])
    probe = ["bash", "-c", "exec 3<>/dev/tcp/muster.default.svc/7000"]
    wait_until(lambda: cluster["n1"].run(*probe, code=ANY).code == 0, "the readiness probe")

    kubernetes.muster = lambda *args: kubernetes.exec(pod, cluster["n3"], "muster", *args)
    store = """kubectl create secret generic muster-ticket --from-file=ticket=/dev/stdin \
        --dry-run=client -o yaml | kubectl apply --server-side --field-manager=ticket -f -"""
    cluster.head.run("sh", "-c", store, input=kubernetes.muster("ticket").out)
    # Applying the manifests again must not empty the Secret.
    kubernetes.kubectl(*apply)
    yield kubernetes
    kubernetes.close()


def test_the_indexed_job_trains(kubernetes, cluster, torch_env):
    pods = kubernetes.pods("train-", 2)
    spec = pods[0]["spec"]
    (container,) = spec["containers"]
    assert int(container["resources"]["limits"]["nvidia.com/gpu"]) > 0
    (shared,) = (mount for mount in container["volumeMounts"] if mount["mountPath"] == "/dev/shm")
    assert {"name": shared["name"], "emptyDir": {"medium": "Memory"}} in spec["volumes"]

    for rank, join in enumerate([*map(kubernetes.run_pod, pods, cluster)]):
        assert join.wait().tasks[f"worker:{rank}"][-1] == "ended as succeeded"
    assert_one_world(kubernetes.muster("logs", "train").out, 2)


def test_deleting_a_pod_leaves_time_for_grace_and_finalizer(kubernetes, cluster):
    pods = kubernetes.pods("train-", 2)
    spec = pods[0]["spec"]
    options = dict(word.split("=", 1) for word in spec["containers"][0]["command"] if "=" in word)
    needed = sum(int(options[name].rstrip("s")) for name in ("--grace", "--finalizer-timeout"))
    assert spec["terminationGracePeriodSeconds"] >= needed + 10

    task = ["sh", "-c", "trap 'sleep 1; echo saved; exit' TERM; echo up; sleep 999 & wait"]
    joins = [kubernetes.run_pod(pod, host, task) for pod, host in zip(pods, cluster, strict=False)]
    for join in joins:
        join.wait_for(r"\] up")
    kubernetes.delete(joins[0])
    for rank, join in enumerate(joins):
        assert join.wait(143).tasks[f"worker:{rank}"] == ["up", "saved", "ended as stopped"]
