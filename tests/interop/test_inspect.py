"""The reader of stacks, on conda-forge's build of each version of Python."""

import os
import shutil
import subprocess

import pytest

from harness import REPOSITORY, environment, need

VERSIONS = [f"3.{minor}" for minor in range(9, 15)]
NOBODY = 65534


def python(version):
    return environment(f"python{version}") / "bin/python"


def run_unit_tests(program, interpreter, *options, **how):
    env = {**os.environ, "MUSTER_TEST_PYTHON": str(interpreter)}
    done = subprocess.run(
        [program, *options], env=env, capture_output=True, text=True, check=False, **how
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
    need("[  SKIPPED ]" not in done.stdout, done.stdout)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_is_read(build_dir, version):
    # Root may read any process, so the refusal is tested below, as another user.
    skip = "--gtest_filter=-Stacks.SayWhyTheyCannotBeRead"
    run_unit_tests(build_dir / "inspect_test", python(version), skip)


def test_a_free_threaded_build_is_refused(build_dir):
    only = ["--gtest_also_run_disabled_tests", "--gtest_filter=*AFreeThreadedBuildIsRefused"]
    run_unit_tests(build_dir / "inspect_test", python("3.14t"), *only)


def test_an_ordinary_user_can_read(build_dir, session_dir):
    need(os.geteuid() == 0, "needs root, to become another user")
    program = shutil.copy(build_dir / "inspect_test", session_dir)
    try:
        run_unit_tests(
            program, "/usr/bin/python3", user=NOBODY, group=NOBODY, extra_groups=[], cwd="/"
        )
    finally:
        os.unlink(program)


def test_the_table_of_layouts_is_current():
    command = [REPOSITORY / "tools/python_layouts.py", *map(python, VERSIONS)]
    generated = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    committed = (REPOSITORY / "client/inspect/python/layouts.inc").read_text()
    assert committed == generated, "run tools/python_layouts.py"
