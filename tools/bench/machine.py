"""The hardware and the versions that a result belongs to."""

import os
import platform
import re
import subprocess
from pathlib import Path

from harness import REPOSITORY
from lab import Tools

DEBIAN = {
    "Hydra": "mpich",
    "Open MPI": "openmpi-bin",
    "pdsh": "pdsh",
    "clush": "clustershell",
    "gRPC": "libgrpc++-dev",
}
# Importing torchrun also spares its first timed run a cold start.
PYTHON = (
    "import grpc, torch, torch.distributed.run;"
    "print(f'PyTorch {torch.__version__}, grpcio {grpc.__version__}')"
)


def _output(*argv: str | Path) -> str:
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=300, check=True)
    except (OSError, subprocess.SubprocessError):
        return "unknown"
    return done.stdout.strip()


def _field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*: *(.*)", Path(file).read_text(), re.M)
    return found[1] if found else platform.machine()


def describe_machine(tools: Tools) -> dict[str, str]:
    load = os.getloadavg()[0]
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    commit = _output("git", "-C", REPOSITORY, "describe", "--always", "--dirty")
    peers = [
        f"{name} {_output('dpkg-query', '-W', '-f', '${source:Upstream-Version}', package)}"
        for name, package in DEBIAN.items()
    ]
    return {
        "Hardware": f"{cores} cores of {_field('/proc/cpuinfo', 'model name')}, {memory:.0f} GiB",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release()}, load {load:.2f} at the start",
        "Muster": f"{_output(tools.build / 'muster', '--version')} ({commit})",
        "Others": ", ".join([*peers, _output(tools.torch / "bin/python", "-c", PYTHON)]),
    }
