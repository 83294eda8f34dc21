"""Logs on a disk that fills up: a small tmpfs in a mount namespace of the test's own."""

import os
import re

import pytest

from harness import need

MIB = 1 << 20


@pytest.fixture
def on_small_disk(sandbox):
    """Runs a script whose state directory is on an empty disk of 40 MiB, at ./disk."""
    need(os.geteuid() == 0, "needs root, to mount a tmpfs")

    def run(script):
        mount = "set -e; mkdir disk; mount -t tmpfs -o size=40m none disk\n"
        env = {"MUSTER_STATE_DIR": sandbox.cwd / "disk/state"}
        return sandbox.run("unshare", "--mount", "sh", "-c", mount + script, env=env)

    return run


def test_logs_stop_at_the_floor_and_a_checkpoint_still_fits(on_small_disk, tmp_path):
    # Random bytes do not compress.
    flood = "head -c 100M /dev/urandom; echo; echo finished"
    task = f"{flood}; head -c 1500000 /dev/zero > disk/checkpoint"
    done = on_small_disk(f"""
        muster run -n 1 --grep finished sh -c '{task}'
        muster logs --raw 2> marks | wc -c > stored""")
    assert done.out == "[worker:0] finished\n"
    assert done.err.count("output is not being stored") == 1
    assert 30 * MIB < int((tmp_path / "stored").read_text()) <= 38 * MIB
    assert re.search(r"gap: \S+ MiB of the stdout of worker:0", (tmp_path / "marks").read_text())


def test_storing_goes_on_when_there_is_room_again(on_small_disk, tmp_path, sandbox):
    sandbox.write(
        "task",
        """
        #!/bin/sh
        cat /dev/zero > disk/filler 2> /dev/null
        seq 100000
        until muster logs --tail 1 | grep -q 100000; do sleep 0.05; done
        rm disk/filler
        seq 100001 200000
        """,
    )
    done = on_small_disk("muster run -n 1 --raw ./task > shown; muster logs --raw > stored")
    assert done.err.count("output is not being stored") == 1
    assert "gap" not in done.err
    expected = "".join(f"{number}\n" for number in range(1, 200001))
    assert [(tmp_path / name).read_text() == expected for name in ("shown", "stored")] == [True] * 2
