"""The fixtures of the end-to-end, cluster and interop tests."""

import contextlib
import importlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest

from harness import REPOSITORY, Cluster, Muster, Sandbox, environment, need, need_program
from harness.hangs import copy_programs
from harness.needs import NO_GPU
from harness.process import wait_until
from harness.slurm import Slurm

FAILED = pytest.StashKey[bool]()


def pytest_configure():
    # Under nohup or `&` these are ignored, which Muster would inherit and respect.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true" and NO_GPU not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"CI may not skip this test: {report.longrepr}"
    if report.failed:
        item.stash[FAILED] = True
        if sandbox := getattr(item, "funcargs", {}).get("sandbox"):
            processes = "\n".join(map(str, sandbox.started[-12:]))
            report.sections.append((f"Processes in {sandbox.root}", processes))


def expect_none_left(request, sandbox, processes):
    """Fails a test that had passed, if any of `processes()` outlives what the test started."""
    if not request.node.stash.get(FAILED, False):
        sandbox.stop_started()
        try:
            wait_until(lambda: not processes(), timeout=30)
        except AssertionError:
            request.node.stash[FAILED] = True
            pytest.fail(f"left behind: {processes()}", pytrace=False)


@pytest.fixture(scope="session")
def session_dir():
    # Short, for Unix sockets, and open to the test cluster's other user.
    directory = Path(tempfile.mkdtemp(prefix="muster-tests-", dir="/tmp"))
    directory.chmod(0o755)
    yield directory
    for name in ("bin", "stubs"):
        shutil.rmtree(directory / name, ignore_errors=True)
    with contextlib.suppress(OSError):  # Failed tests keep their files.
        directory.rmdir()


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("MUSTER_BUILD", REPOSITORY / "build")).resolve()


@pytest.fixture(scope="session")
def binary(session_dir, build_dir):
    """A private copy, so that a build during the tests changes nothing."""
    if not (build_dir / "muster").exists():
        pytest.exit(f"There is no {build_dir}/muster: run tools/test.sh, or set MUSTER_BUILD.")
    (session_dir / "bin").mkdir(exist_ok=True)
    return Path(shutil.copy(build_dir / "muster", session_dir / "bin"))


@pytest.fixture
def sandbox(request, session_dir, binary):
    """Runs any program. The test fails if it leaves a process behind."""
    root = Path(tempfile.mkdtemp(prefix="", dir=session_dir))
    root.chmod(0o755)
    sandbox = Sandbox(root, [session_dir / "bin"])
    yield sandbox
    try:
        expect_none_left(request, sandbox, sandbox.processes)
    finally:
        sandbox.close()
    if not request.node.stash.get(FAILED, False):
        shutil.rmtree(root, ignore_errors=True)


@pytest.fixture
def tmp_path(sandbox):
    """The working directory of all that the test starts."""
    return sandbox.cwd


@pytest.fixture
def muster(binary, sandbox):
    return Muster(binary, sandbox)


@pytest.fixture
def server(muster):
    return muster.serve()


@pytest.fixture
def make_cluster(request, muster, sandbox):
    """make_cluster(3, ...) starts a Cluster. From then on `muster` runs on its head."""
    need(os.geteuid() == 0, "needs root, for the test cluster")
    for program, package in (("sshd", "openssh-server"), ("ip", "iproute2"), ("nft", "nftables")):
        need_program(program, package)
    with contextlib.ExitStack() as stack:

        def make(count, **options):
            cluster = stack.enter_context(Cluster(sandbox, count, **options))
            stack.callback(expect_none_left, request, sandbox, cluster.processes)
            muster.shell = cluster.head
            return cluster

        yield make


@pytest.fixture(autouse=True)
def _cluster_for_named_hosts(request):
    """A test marked `names_hosts` runs on a cluster's head, which has no route out."""
    if request.node.get_closest_marker("names_hosts"):
        request.getfixturevalue("make_cluster")(0)


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3)


@pytest.fixture
def make_anns_cluster(make_cluster, muster, sandbox):
    """As make_cluster, but `muster` runs as ann, with an environment and tests/programs."""

    def make(count, environment_name="torch"):
        prefix = environment(environment_name)
        sandbox.activate(prefix)
        copy_programs(sandbox)
        cluster = make_cluster(count)
        muster.shell = cluster.log_in_as_ann(prefix)
        return cluster

    return make


@pytest.fixture(scope="session")
def stubs(session_dir):
    """A directory for PYTHONPATH, from which `from muster.v1 import service_pb2_grpc` works."""
    directory = session_dir / "stubs"
    directory.mkdir(exist_ok=True)
    protos = sorted((REPOSITORY / "proto/muster/v1").glob("*.proto"))
    need_program("grpc_python_plugin", "protobuf-compiler-grpc")
    plugin = f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}"
    outputs = [f"--python_out={directory}", f"--grpc_out={directory}"]
    subprocess.run(["protoc", f"-I{REPOSITORY}/proto", plugin, *outputs, *protos], check=True)
    return directory


@pytest.fixture(scope="session")
def api(stubs):
    """Every generated name in one place: api.WaitRequest, api.MusterStub."""
    sys.path.insert(0, str(stubs))
    names = {}
    for file in (stubs / "muster/v1").glob("*.py"):
        names |= vars(importlib.import_module(f"muster.v1.{file.stem}"))
    return types.SimpleNamespace(**names)


def environment_fixture(name):
    @pytest.fixture(name=f"{name}_env")
    def fixture(sandbox):
        """Puts the environment first on PATH and docs/examples in the working directory."""
        prefix = environment(name)
        sandbox.activate(prefix)
        sandbox.copy_examples()
        return prefix

    return fixture


torch_env = environment_fixture("torch")
tensorflow_env = environment_fixture("tensorflow")
kubernetes_env = environment_fixture("kubernetes")


@pytest.fixture
def slurm(make_cluster):
    """Slurm on the two hosts of `slurm.cluster`."""
    for program, package in (("slurmctld", ""), ("slurmd", ""), ("munged", "munge")):
        need_program(program, package)
    return Slurm(make_cluster(2))
