"""--warm with real frameworks and every version of Python."""

import re

import pytest

from harness import environment
from harness.training import assert_one_world
from harness.warm import await_standbys


@pytest.mark.parametrize("kind", ["ddp", "trainer"])
def test_a_warm_restart_reaches_the_weights_of_a_cold_one(
    make_anns_cluster, muster, tmp_path, kind
):
    cluster = make_anns_cluster(0)
    run = ("run", "-n", 2, "--max-restarts", 1)
    warm = muster.start(*run, "--warm", "python", "resumes.py", kind, "warm")
    warm.wait_for(r"\] waiting", 2)
    await_standbys(cluster.processes, 2)
    (tmp_path / "fail").touch()
    warm.wait()
    cold = muster(*run, "python", "resumes.py", kind, "cold")

    counts = re.findall(r"muster: warm start, with (\d+) modules imported ahead\n", warm.err)
    assert [int(count) > 1500 for count in counts] == [True, True], warm
    assert_one_world(warm.out, 2)
    # The last line shows that an ordinary user's threads have their usual priority back.
    assert warm.tasks["worker:1"][-2:] == cold.tasks["worker:1"][-2:]


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"])
def test_each_python_starts_warm_and_checks_the_scripts_variables(muster, sandbox, version):
    sandbox.write("site-packages/lib.py", "import os; AHEAD = os.getpgrp() != os.getpid()")
    sandbox.write("site-packages/reader.py", "import os; SEEN = os.environ['SEED']")
    script = """
        import os, time, lib
        print(lib.AHEAD)
        os.environ["SEED"] = os.environ["MUSTER_ATTEMPT"]
        import reader
        print("seed", reader.SEEN)
        while not os.path.exists("fail"):
            time.sleep(0.01)
        exit(reader.SEEN == "0")
    """
    sandbox.write("train.py", script)
    python = environment(f"python{version}") / "bin/python"
    options = ("--warm", "--max-restarts", 1, "--env", "PYTHONPATH=site-packages")
    job = muster.start("run", *options, python, "-W", "error", "train.py")
    job.wait_for("seed 0")
    await_standbys(sandbox.processes, 1)
    (sandbox.cwd / "fail").touch()
    assert job.wait().tasks["worker:0"] == ["False", "seed 0", "True", "False", "seed 1"]
    assert "Warning" not in job.err


@pytest.mark.parametrize(
    ("name", "imports", "device_calls"),
    [
        ("torch", "import torch._dynamo; from transformers import Trainer", "torch/cuda/__init__"),
        ("tensorflow", "import jax, jax.numpy", "jax/_src/xla_bridge"),
    ],
)
def test_importing_a_framework_asks_for_no_device(sandbox, name, imports, device_calls):
    """Every way to a GPU leads through one of these functions, in a build for CPUs too."""
    script = f"""
        import sys
        ways = ("_lazy_init", "is_available", "device_count", "backends", "get_backend")
        def note(frame, event, _):
            if frame.f_code.co_name in ways and {device_calls!r} in frame.f_code.co_filename:
                print(frame.f_code.co_name)
        sys.settrace(note)
        {imports}
        print("imported")
        jax.devices() if "jax" in dir() else torch.cuda.is_available()
    """
    run = sandbox.run(environment(name) / "bin/python", sandbox.write("imports.py", script))
    first, *later = run.out.split()
    assert (first, bool(later)) == ("imported", True)
