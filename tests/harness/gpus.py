"""A stand-in for nvidia-smi that answers queries as its manual describes them."""

import uuid
from collections.abc import Mapping

from harness.sandbox import Sandbox

_SCRIPT = """\
#!/bin/sh
[ "$2" = --format=csv,noheader ] || exit 2
case "$1" in
  --query-gpu=index,uuid,name) printf '{gpus}' ;;
  --query-compute-apps=gpu_uuid,pid) printf '{processes}' ;;
  *) exit 2 ;;
esac
"""


def fake_gpus(sandbox: Sandbox, count: int, busy: Mapping[int, int] | None = None) -> list[str]:
    """Puts it first on PATH, and returns the GPUs' UUIDs. `busy` maps an index to a pid.

    The UUIDs are random, because Muster's locks on them span all tests on the machine.
    """
    uuids = [f"GPU-{uuid.uuid4()}" for _ in range(count)]
    gpus = "".join(f"{index}, {name}, NVIDIA H100 80GB HBM3\\n" for index, name in enumerate(uuids))
    processes = "".join(f"{uuids[index]}, {pid}\\n" for index, pid in (busy or {}).items())
    sandbox.write("nvidia/bin/nvidia-smi", _SCRIPT.format(gpus=gpus, processes=processes))
    sandbox.activate(sandbox.cwd / "nvidia")
    return uuids
