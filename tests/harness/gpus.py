"""A stand-in for nvidia-smi that answers queries as its manual describes them."""

import json
import uuid
from collections.abc import Mapping

from harness.sandbox import Sandbox

_STATE = "nvidia/gpus.json"
_SCRIPT = """\
#!/usr/bin/python3 -IS
import json, os, sys, time
directory = os.path.dirname(os.path.dirname(__file__))
while os.path.exists(directory + "/hang"):
    open(directory + "/hanging", "w").close()
    time.sleep(0.05)
query, fields = sys.argv[1].split("=")
assert sys.argv[2:] == ["--format=csv,noheader"]
for index, gpu in enumerate(json.load(open(directory + "/gpus.json"))):
    if gpu["lost"]:
        bus = f"0000:{index:02X}:00.0"
        print(f"Unable to determine the device handle for GPU{index}: {bus}: Unknown Error")
        continue
    rows = []
    if query == "--query-gpu":
        rows = [{
            "index": index, "uuid": gpu["uuid"], "name": "NVIDIA H100 80GB HBM3", "pstate": "P0",
            "memory.used": f"{gpu['used_mib']} MiB", "memory.total": "81559 MiB",
            "mig.mode.current": "Disabled", "display_active": "Disabled",
            "utilization.gpu": f"{gpu.get('percent', 0)} %",
        }]
    elif query == "--query-compute-apps" and gpu["pid"]:
        rows = [{"gpu_uuid": gpu["uuid"], "pid": gpu["pid"], "process_name": "python"}]
    for row in rows:
        print(", ".join(str(row[field]) for field in fields.split(",")))
"""


def fake_gpus(sandbox: Sandbox, count: int, busy: Mapping[int, int] | None = None) -> list[str]:
    """Puts it first on PATH, and returns the GPUs' UUIDs. `busy` maps an index to a pid.

    The UUIDs are random, because Muster's locks on them span all tests on the machine. While the
    file nvidia/hang exists, the stand-in makes nvidia/hanging and does not answer.
    """
    uuids = [f"GPU-{uuid.uuid4()}" for _ in range(count)]
    gpus = [
        {"uuid": name, "pid": (busy or {}).get(index), "used_mib": 0, "lost": False}
        for index, name in enumerate(uuids)
    ]
    sandbox.write(_STATE, json.dumps(gpus))
    sandbox.write("nvidia/bin/nvidia-smi", _SCRIPT)
    sandbox.activate(sandbox.cwd / "nvidia")
    return uuids


def change_gpu(sandbox: Sandbox, index: int, **state: object) -> None:
    """Sets a GPU's `pid` (or None), `used_mib`, `percent` or `lost`."""
    path = sandbox.cwd / _STATE
    gpus = json.loads(path.read_text())
    gpus[index] |= state
    sandbox.write(f"{_STATE}.new", json.dumps(gpus)).replace(path)
