"""What each release stored can still be opened. tests/fixtures/make.sh made the files."""

import json
import shutil

import pytest

from harness import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures"
RELEASES = sorted(path.name for path in FIXTURES.glob("[0-9]*"))
OUTPUT = b"text\n\xff\x00 and no newline"

each_release = pytest.mark.parametrize("release", RELEASES)
# The first release had none of the formats that these tests open.
each_later_release = pytest.mark.parametrize("release", RELEASES[1:])


@pytest.fixture
def stored(muster, release):
    """A server that is not up yet, on a copy of the release's state directory."""
    server = muster.serve(up=False)
    shutil.copytree(FIXTURES / release / "state", server.directory)
    (server.directory / "ticket").unlink()
    return server


def holder_of(ticket, server):
    """Returns `muster` with only that ticket, at the address that the server has now."""
    server.owner("ticket", "--ticket", ticket, "--advertise", server.address, "-o", ticket.name)
    return server.owner.with_env(MUSTER_TICKET=ticket.name)


def numbers_to(last):
    return [str(number) for number in range(1, last + 1)]


@each_release
def test_ended_jobs_and_their_logs(stored):
    muster = stored.owner
    names = [job["name"] for job in muster.jobs() if job["name"] not in ("filler", "synced")]
    assert names == ["indexed", "embedded", "standing"]
    assert muster("jobs").err == ""
    assert muster("logs", "indexed", "--task", "worker:77", "--tail", 1).out == "[worker:77] 77\n"
    assert muster("logs", "indexed").tasks == {f"worker:{i}": [str(i)] for i in range(150)}
    assert muster.status("embedded")["verdict"]["exit_code"] == 7
    for job in ("embedded", "standing"):
        assert muster("logs", job, "--raw", "--task", "worker:0").stdout == OUTPUT


@each_release
def test_the_database_the_identity_and_a_ticket(stored, release):
    stored.up()
    holder = holder_of(FIXTURES / release / "read-only.ticket", stored)
    assert holder("wait", "--job", "standing", "key").out.strip() == "value"
    assert holder("logs", "--raw", "--task", "worker:0").stdout == OUTPUT
    assert "read-only" in holder("rm", "standing", code=125).err


@each_later_release
def test_a_large_value_and_a_revoked_ticket(stored, release):
    stored.up()
    assert stored("wait", "--job", "standing", "large").out.split() == numbers_to(2000)
    holder = holder_of(FIXTURES / release / "revoked.ticket", stored)
    assert "revoked" in holder("jobs", code=125).err


@each_later_release
def test_a_compressed_log_the_usage_and_the_events(stored):
    status = stored.owner.status("synced")
    directory = stored.directory / "jobs" / status["id"]
    output = stored.owner("logs", "synced", "--raw").out
    assert output.split() == numbers_to(10_000)
    assert (directory / "log").stat().st_size < len(output)
    assert max(status["usage"]["memory"]["most"]) > 0
    events = [json.loads(line) for line in (directory / "events").read_text().splitlines()]
    assert {event["version"] for event in events} == {1}
    assert events[-1]["event"]["job_ended"]["verdict"]["result"] == "SUCCEEDED"


@each_later_release
def test_the_record_of_a_run_and_its_snapshot(stored, tmp_path):
    assert "command: sh count.sh\n" in stored.owner("status", "synced").out
    again = stored.owner("rerun", "synced", "--cwd", tmp_path, "--env", "QUICK=1", "--raw")
    assert again.out.split() == numbers_to(10_000)


@each_later_release
def test_the_index_of_jobs(stored):
    filler = stored.owner.jobs()[0]["id"]
    assert filler in (stored.directory / "ended-jobs").read_text()
    # Without the index, a look-up would read this file and say that it is damaged.
    (stored.directory / "jobs" / filler / "status").write_text("")
    assert stored.owner("status", "embedded").err == ""
