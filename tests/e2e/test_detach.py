"""When `muster run --detach` returns, and with what."""

import pytest

from harness import wait_until


@pytest.mark.parametrize(
    ("options", "code", "reason"),
    [
        ("-n 3 -- pyton train.py", 127, "pyton"),
        ("--max-restarts 1 -- pyton", 127, "pyton"),
        ("--init true -- pyton", 127, "pyton"),
        ("--init false -- sleep 999", 1, "false"),
        ("--cwd /nowhere -- sleep 999", None, "/nowhere"),
    ],
)
def test_a_job_that_cannot_start_gives_its_verdict(muster, options, code, reason):
    run = muster("run", "--detach", *options.split(), code=None)
    assert run.code == muster.status()["verdict"]["exit_code"] != 0
    assert code in (None, run.code)
    assert run.out == "" and reason in run.err


def test_one_role_that_cannot_start_is_enough(muster, sandbox):
    roles = "roles:\n  worker: {count: 2, command: [sleep, '999']}\n  ps: {command: [pyton]}\n"
    run = muster("run", "--detach", "-f", sandbox.write("job.yaml", roles), code=127)
    assert run.out == "" and "ps:0" in run.err


def test_it_returns_once_every_command_runs(muster, tmp_path):
    init = ": >in-init; until [ -e go ]; do sleep 0.02; done"
    run = muster.start("run", "--detach", "-n", 2, "--init", init, "sleep", 999)
    wait_until((tmp_path / "in-init").exists)
    assert muster.status()["phase"] == "INITIALIZING"
    assert run.code is None
    (tmp_path / "go").touch()
    job = run.wait().out.strip()
    assert [task["state"]["phase"] for task in muster.status(job)["tasks"]] == ["RUNNING"] * 2
    muster("stop", job)


def test_a_job_that_succeeds_at_once_still_gives_its_id(muster, sandbox):
    job = muster("run", "--detach", "true").out.strip()
    wait_until(lambda: not sandbox.processes())
    assert muster.status(job)["verdict"]["result"] == "SUCCEEDED"
