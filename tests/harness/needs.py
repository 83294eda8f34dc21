"""What a test needs from the machine. CI must have it all, but for a GPU."""

import os
import shutil
import subprocess
from pathlib import Path

from harness.sandbox import REPOSITORY, SYSTEM_PATH

# The one reason for which a test may be skipped in CI.
NO_GPU = "needs an NVIDIA GPU"


def need(condition: object, reason: str) -> None:
    import pytest  # Here, so that benchmarks can use the harness without pytest.

    if not condition:
        pytest.skip(reason)


def need_program(name: str, package: str = "") -> None:
    need(shutil.which(name, path=SYSTEM_PATH), f"needs {name}: apt install {package or name}")


def need_gpu() -> None:
    need(shutil.which("nvidia-smi") and os.path.exists("/dev/nvidiactl"), NO_GPU)


def environment(name: str) -> Path:
    """The directory of an environment from tools/environment.sh, which must be installed."""
    script = REPOSITORY / "tools/environment.sh"
    found = subprocess.run([script, "--find", name], capture_output=True, text=True, check=False)
    need(found.returncode == 0, f"needs an environment: run tools/environment.sh {name}")
    return Path(found.stdout.strip())
