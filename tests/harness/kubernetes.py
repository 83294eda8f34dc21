"""Kubernetes without a container runtime, on a test cluster.

A real API server checks the manifests, and real controllers make their pods. In the kubelet's
place, run_pod() gives each container its command, variables, user and volumes, as the first
process of a PID namespace. Every image is this machine's root, with Muster in /usr/local/bin.
"""

import base64
import json
import re
import shlex
import signal
from pathlib import Path
from typing import Any

from harness import procfs
from harness.cluster import Cluster, Host
from harness.process import ANY, Process, wait_until
from harness.sandbox import REPOSITORY

_KUBECONFIG = """\
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters:
  - {name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}
users: [{name: test, user: {token: test}}]
"""


def _image_entrypoint() -> list[str]:
    dockerfile = (REPOSITORY / "deploy/Dockerfile").read_text()
    return json.loads(re.findall(r"(?m)^ENTRYPOINT (.*)", dockerfile)[0])


def _value(pod: Any, variable: Any) -> str:
    if "value" in variable:
        return variable["value"]
    value = pod
    path = variable["valueFrom"]["fieldRef"]["fieldPath"]
    for quoted, plain in re.findall(r"\['(.*?)'\]|(\w+)", path):
        value = value[quoted or plain]
    return value


class Kubernetes:
    def __init__(self, cluster: Cluster, binary: Path) -> None:
        self._head = head = cluster.head
        self._binary = binary
        self._directory = directory = cluster.directory / "kubernetes"
        directory.mkdir()
        key, tokens, config = (directory / name for name in ("key", "tokens", "config"))
        tokens.write_text("test,test,test,system:masters\n")
        config.write_text(_KUBECONFIG)
        cluster.sandbox.env["KUBECONFIG"] = str(config)
        head.configure("openssl", "genrsa", "-out", key)

        etcd = head.start("etcd", "--data-dir=/run/etcd")
        api = head.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={head.address}",
            f"--cert-dir={directory}",
            f"--token-auth-file={tokens}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        wait_until(lambda: self.kubectl("get", "--raw=/readyz", code=ANY).code == 0, "the API")
        controllers = head.start(
            "kube-controller-manager",
            f"--kubeconfig={config}",
            "--controllers=serviceaccount,statefulset,job",
            "--leader-elect=false",
            "--secure-port=0",
        )
        wait_until(lambda: self.get("serviceaccounts")["items"], "the controllers")
        self._daemons = [controllers, api, etcd]
        self._containers: list[Process] = []

    def close(self) -> None:
        # The daemons' orderly shutdown takes ten seconds.
        for process in self._containers + self._daemons:
            process.kill()

    def delete(self, container: Process) -> None:
        """Sends SIGTERM to a container's first process, as deleting its pod does."""
        procs = procfs.in_namespace("net", container.pid)
        next(proc for proc in procs if proc.parent == container.pid).kill(signal.SIGTERM)

    def kubectl(self, *args: object, **options: Any) -> Process:
        return self._head.run("kubectl", *args, **options)

    def get(self, *args: str) -> Any:
        return json.loads(self.kubectl("get", "-ojson", *args).out)

    def pods(self, prefix: str, count: int) -> list[Any]:
        """Waits until the controllers have made that many pods with the prefix."""

        def made() -> list[Any]:
            pods = [
                p for p in self.get("pods")["items"] if p["metadata"]["name"].startswith(prefix)
            ]
            return pods if len(pods) == count else []

        return wait_until(made, f"the pods of {prefix}")

    def run_pod(self, pod: Any, host: Host, args: list[str] | None = None) -> Process:
        """Runs the init containers, then starts the main one, with other `args` if given."""
        for container in pod["spec"].get("initContainers", []):
            self._start(pod, container, host).wait()
        (container,) = pod["spec"]["containers"]
        return self._start(pod, container | ({"args": args} if args else {}), host)

    def exec(self, pod: Any, host: Host, *command: str) -> Process:
        """Like `kubectl exec`: a command with the main container's variables and volumes."""
        container = pod["spec"]["containers"][0] | {"command": command, "args": []}
        return self._start(pod, container, host).wait()

    def _start(self, pod: Any, container: Any, host: Host) -> Process:
        env = self._service_variables()
        env |= {variable["name"]: _value(pod, variable) for variable in container.get("env", [])}
        words = [*(container.get("command") or _image_entrypoint()), *container.get("args", [])]
        argv = [re.sub(r"\$\((\w+)\)", lambda m: env.get(m[1], m[0]), word) for word in words]

        setup: list[list[object]] = [["mount", "--bind", self._binary.parent, "/usr/local/bin"]]
        setup += [["mount", "-t", "tmpfs", "tmpfs", path] for path in ("/run", "/var/lib")]
        for mount in container["volumeMounts"]:
            access = "-r" if mount.get("readOnly") else "-w"
            source = self._volume(pod, mount["name"])
            setup.append(["mount", "--bind", "--mkdir", access, source, mount["mountPath"]])
        user = pod["spec"]["securityContext"].get("runAsUser", 0)
        identity = [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        setup.append(["exec", "setpriv", *identity, "--pdeathsig=keep"])
        script = "\n".join(shlex.join(map(str, line)) for line in setup) + ' "$@"'
        unshare = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        process = host.start(*unshare, "sh", "-ec", script, "sh", *argv, env={"TMPDIR": None} | env)
        self._containers.append(process)
        return process

    def _volume(self, pod: Any, name: str) -> Path:
        (volume,) = (volume for volume in pod["spec"]["volumes"] if volume["name"] == name)
        directory = self._directory / pod["metadata"]["name"] / name
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o777)
        if "secret" in volume:
            secret = self.get("secret", volume["secret"]["secretName"])
            for key, data in secret.get("data", {}).items():
                (directory / key).write_bytes(base64.b64decode(data))
        return directory

    def _service_variables(self) -> dict[str, str]:
        """Some of what the kubelet injects for each Service, such as MUSTER_PORT=tcp://..."""
        env: dict[str, str] = {}
        for service in self.get("services")["items"]:
            name, spec = service["metadata"]["name"].upper(), service["spec"]
            address, port = spec["clusterIP"], str(spec["ports"][0]["port"])
            env |= {f"{name}_SERVICE_HOST": address, f"{name}_SERVICE_PORT": port}
            env[f"{name}_PORT"] = f"tcp://{address}:{port}"
        return env
