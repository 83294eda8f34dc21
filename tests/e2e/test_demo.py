"""The job that tools/demo.sh runs."""

import re
import shlex

from harness import REPOSITORY


def test_the_demo_fits_its_model(muster):
    script = (REPOSITORY / "tools/demo.sh").read_text().replace("\\\n", "")
    _, _, *args = shlex.split(re.search(r"^exec .*", script, re.M)[0])
    tasks = muster(*args, cwd=REPOSITORY).tasks
    for worker in ("worker:0", "worker:1"):
        *steps, weights = tasks[worker]
        losses = [float(line.split()[-1]) for line in steps]
        assert losses[-1] < losses[0] / 100
        assert re.fullmatch(r"weights (2\.0|1\.9) -(3\.0|2\.9) 0\.5 1\.0", weights)
