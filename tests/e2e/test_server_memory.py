"""A standing server under a real limit on its memory.

MUSTER_FULL_SIZE=1 runs the first test at the size that docs/testing.md gives.
"""

import fcntl
import os
import random
import resource
import shutil
import signal
import sqlite3
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import grpc
import pytest

from harness import REPOSITORY, need, wait_until
from harness.delays import suspend
from harness.raw import Raw

MIB = 1 << 20
FULL_SIZE = os.environ.get("MUSTER_FULL_SIZE") == "1"
# This leaves a budget of 96 MiB, so a call may have 24 MiB.
SMALL_CAP = 224 * MIB
# Counts its steps in a key until it is told to end.
STEADY = """
    until muster wait --timeout 0 end 2> /dev/null; do
      muster broadcast --add 1 steps > /dev/null && muster barrier step || exit; sleep 0.2
    done"""


@pytest.fixture
def capped(muster, sandbox):
    """capped(bytes, kind) starts a server whose address space, or whose cgroup, has that limit."""
    need(b"__asan_init" not in muster.binary.read_bytes(), "the sanitizer takes too much memory")
    groups = []

    def start(cap=SMALL_CAP, kind="rlimit", up=True):
        server = muster.serve(up=False)
        server.wrapper = ["prlimit", f"--as={cap}"]
        if kind == "cgroup":
            groups.append(make_cgroup(cap))
            server.wrapper = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', groups[-1]]
        if up:
            server.up()
        return server

    yield start
    sandbox.stop_started()
    for group in groups:
        wait_until(lambda group=group: not (group / "cgroup.procs").read_text())
        group.rmdir()


def make_cgroup(cap):
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = dict(line.split(":", 2)[1:] for line in lines)
    version1 = "memory" in own
    parent = f"/sys/fs/cgroup/memory{own['memory']}" if version1 else f"/sys/fs/cgroup{own['']}"
    need(os.access(parent, os.W_OK), "needs a cgroup that it may divide")
    group = Path(parent) / f"muster-test-{uuid.uuid4().hex}"
    group.mkdir()
    limit = group / ("memory.limit_in_bytes" if version1 else "memory.max")
    if not limit.exists():
        group.rmdir()
        need(False, "needs a cgroup with the memory controller")
    limit.write_text(str(cap))
    return group


def peak(server):
    """The most that the server has had resident, in bytes."""
    status = Path(f"/proc/{server.process.popen.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def some_bytes(seed, size):
    return random.Random(seed).randbytes(size)


def put(raw, job, key, value, **change):
    return raw.call("Broadcast", job=job, changes=[{"key": key, "value": value, **change}])


def refusal(call):
    with pytest.raises(grpc.RpcError) as error:
        call()
    return f"{error.value.code().name}: {error.value.details()}"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["rlimit", "cgroup"] if FULL_SIZE else ["rlimit"])
def test_a_large_value_reaches_many_waiters_and_more_keys_than_fit_survive(
    capped, api, tmp_path, kind
):
    cap, size, waiters, values = (512, 64, 256, 16) if FULL_SIZE else (224, 16, 16, 14)
    server = capped(cap * MIB, kind)
    other = server.join("other", "-n", 1, "--heartbeat-timeout", 10, "--", "sh", "-c", STEADY)
    steps = int(server("wait", "--job", server.wait_status(bool, "other")["id"], "steps").out)

    (tmp_path / "value").write_bytes(some_bytes(0, size * MIB))
    task = "muster barrier ready; [ $RANK != 0 ] || muster broadcast v - < value; "
    task += "muster wait v | cmp - value"
    ticket = ("--ticket", server.ticket)
    server("run", *ticket, "--name", "many", "-n", waiters, "--", "sh", "-c", task, timeout=1500)
    wait_until(lambda: int(server("wait", "--job", "other", "steps").out) > steps, "a step")
    print(f"{kind}: {waiters} waiters for {size} MiB: at most {peak(server) // MIB} MiB")

    # Half of the keys are a running job's, and half an ended one's.
    raw = Raw(api, server.ticket)
    places = [("ended" if number % 2 else "live", b"%d" % number) for number in range(values)]
    for job in ("live", "ended"):
        raw.register(job, policy={"heartbeat_timeout_s": 3600})
    for job, key in places:
        put(raw, job, key, some_bytes(key, size * MIB))
    raw.call("Leave", job="ended", agent_id="a")
    server.wait_status(lambda status: status["phase"] == "ENDED", "ended")
    assert "lost" not in server.process.err
    print(f"{kind}: {values * size} MiB stored: at most {peak(server) // MIB} MiB")

    server.restart()
    print(f"{kind}: started again in {peak(server) // MIB} MiB")
    for job, key in places:
        same = server("wait", "--job", job, key.decode()).stdout == some_bytes(key, size * MIB)
        server.shell.started.pop()
        assert same, (job, key)
    print(f"{kind}: all read back: at most {peak(server) // MIB} MiB")
    server("broadcast", "--job", "other", "end")
    other.wait(0)
    assert server.status("other")["attempt"] == 0


def test_writers_wait_their_turn(capped, tmp_path):
    server = capped()
    (tmp_path / "value").write_bytes(some_bytes(1, 16 * MIB))
    task = "muster barrier ready; muster broadcast k$RANK - < value"
    server("run", "--ticket", server.ticket, "--name", "j", "-n", 16, "--", "sh", "-c", task)
    assert server("wait", "--job", "j", "k15").stdout == some_bytes(1, 16 * MIB)


def test_writers_that_do_not_announce_their_size_are_told_to_repeat(capped, api):
    server = capped()
    Raw(api, server.ticket).register("j")
    value = some_bytes(2, 16 * MIB)

    def write(number):
        raw = Raw(api, server.ticket)

        def stored():
            call = raw.start(
                "Broadcast", job="j", changes=[{"key": b"%d" % number, "value": value}]
            )
            assert call.code().name in ("OK", "UNAVAILABLE"), call.details()
            return call.code().name == "OK"

        wait_until(stored)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(write, range(16)))
    assert server("wait", "--job", "j", "7").stdout == value


def test_what_cannot_fit_is_refused_with_the_limit(capped, api):
    server = capped()
    raw = Raw(api, server.ticket)
    for job in ("greedy", "modest"):
        raw.register(job)
    error = server("broadcast", "--job", "greedy", "k", "-", input=bytes(30 * MIB), code=2).err
    assert "limit of 24" in error
    assert "serve --memory" in error
    assert "at most 24" in refusal(lambda: put(raw, "greedy", b"k", bytes(250 * MIB)))
    tiny = [{}] * 100_000
    assert "limit is 49152" in refusal(lambda: raw.call("Broadcast", job="greedy", changes=tiny))
    huge = {"roles": [{"name": "worker", "count": 1_000_000}]}
    assert "limit is 49152" in refusal(
        lambda: raw.call("CreateJob", id="a" * 12, name="n", shape=huge)
    )

    def fill():
        for batch in range(100):
            keys = [{"key": b"%d/%d" % (batch, n), "value": bytes(4000)} for n in range(500)]
            raw.call("Broadcast", job="greedy", changes=keys)

    assert refusal(fill).startswith("RESOURCE_EXHAUSTED: with this batch, the job's keys")
    put(raw, "modest", b"k", b"still room")
    put(raw, "greedy", b"0/0", b"", op="DELETE")


def test_a_request_that_would_swell_when_parsed_is_refused(capped, api):
    server = capped()
    raw = Raw(api, server.ticket)
    # Each of these takes two or three bytes on the wire, and far more in memory.
    role, text, number, group = b"\x0a\x00", b"\xfa\x07\x00", b"\xf8\x07\x00", b"\xfb\x07\xfc\x07"
    shape = api.CreateJobRequest(name="x" * (6 * MIB)).SerializeToString()[1 : -6 * MIB]
    shape = bytes([api.CreateJobRequest.SHAPE_FIELD_NUMBER << 3 | 2]) + shape
    for request in (
        shape + role * (3 * MIB),
        shape + text * (2 * MIB),
        number * (2 * MIB),
        group + text * (2 * MIB),
    ):
        assert raw.code("/muster.v1.Muster/CreateJob", request) == "OUT_OF_RANGE"
    for seed in range(20):
        request = shape * (seed % 2) + some_bytes(seed, 100_000)
        assert raw.code("/muster.v1.Muster/CreateJob", request) == "INVALID_ARGUMENT"
    raw.register("j")


def test_a_job_with_too_many_open_calls_is_refused_and_another_is_not(capped, api, tmp_path):
    server = capped()
    for job in ("greedy", "modest"):
        Raw(api, server.ticket).register(job, policy={"heartbeat_timeout_s": 3600})
        server("ticket", "--job", job, "-o", job)
    greedy, modest = Raw(api, tmp_path / "greedy"), Raw(api, tmp_path / "modest")
    keys = [b"%4000d" % number for number in range(15)]
    waits = []

    def open_calls():
        # Together these would take more than the server has.
        for _ in range(400):
            waits.extend(greedy.start("Wait", keys=keys) for _ in range(10))
            greedy.call("GetJob", brief=True)

    assert "open calls take more than their limit" in refusal(open_calls)
    put(modest, "modest", b"k", b"still room")
    for wait in waits:
        wait.cancel()
    wait_until(lambda: greedy.start("GetJob", brief=True).code().name == "OK")


def test_changes_are_not_read_while_the_disk_is_behind(capped, api):
    server = capped()
    raw = Raw(api, server.ticket)
    raw.register("j", policy={"heartbeat_timeout_s": 3600})
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (MIB, usual[1]))
    large = raw.start("Broadcast", job="j", changes=[{"key": b"k", "value": bytes(16 * MIB)}])
    server.process.wait_for("cannot store")
    # Once it is read, a call for a job that does not exist is refused without the disk.
    held = raw.start("Broadcast", job="absent")
    for _ in range(20):
        assert raw.start("GetJob", job="absent").code().name == "NOT_FOUND"
    assert not held.done()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
    large.result()
    assert held.code().name == "NOT_FOUND"


def take_read_lease(file):
    """Returns False while another process has the file open for writing."""
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return False
    return True


def test_output_is_sent_back_while_too_much_waits_for_the_disk(capped, api):
    server = capped()
    raw = Raw(api, server.ticket)
    job = raw.register("j", policy={"heartbeat_timeout_s": 3600}).job_id
    lines = [b"%d %s\n" % (n, some_bytes(n, MIB // 2 - 2).hex().encode()) for n in range(16)]

    def upload(offset, data):
        chunk = {"task": {"role": "worker"}, "offset": offset, "data": data}
        request = api.UploadLogsRequest(job=job, host="here", chunks=[chunk])
        return raw.stub.UploadLogs(iter([request]), **raw.options)

    list(upload(0, lines[0]))
    with open(server.directory / "jobs" / job / "log") as log:
        # The server cannot open a leased file for writing. The signal that says so is harmless.
        fcntl.fcntl(log, fcntl.F_SETSIG, signal.SIGURG)
        wait_until(lambda: take_read_lease(log), "the server to close the log")
        calls = [upload(len(lines[0]), lines[1]) for _ in range(16)]
        refused = wait_until(lambda: [call for call in calls if call.done()])[0]
        assert refused.code().name == "UNAVAILABLE"
        assert "MiB of output to store first" in refused.details()
        assert raw.call("GetJob", job=job).id == job
    for call in calls:
        wait_until(lambda call=call: call.done() or list(call))
    # All the room has come back.
    offset = 0
    for line in lines:
        list(upload(offset, line))
        offset += len(line)
    assert server("logs", "--raw", job).stdout == b"".join(lines)


def test_appends_do_not_copy_the_value(server, api):
    raw = Raw(api, server.ticket)
    raw.register("j")
    put(raw, "j", b"k", bytes(16 * MIB))

    def written():
        counters = Path(f"/proc/{server.process.popen.pid}/io").read_text()
        return int(counters.split("wchar:")[1].split()[0])

    put(raw, "j", b"other", b"")
    before = peak(server), written()
    change = {"key": b"k", "value": b"x", "op": "APPEND"}
    for call in [raw.start("Broadcast", job="j", changes=[change]) for _ in range(40)]:
        call.result()
    assert peak(server) - before[0] < 16 * MIB
    assert written() - before[1] < 16 * MIB
    server.restart()
    assert server("wait", "--job", "j", "k").stdout == bytes(16 * MIB) + b"x" * 40


def test_readers_that_have_stopped_hold_up_nobody(capped, api, sandbox):
    server = capped()
    raw = Raw(api, server.ticket)
    for job in ("stuck", "other"):
        raw.register(job, policy={"heartbeat_timeout_s": 3600})

    # Each stopped reader keeps a value of its own in memory, and together they would not fit.
    program = """if True:
        import muster, sys
        changes = muster.Client(job="stuck").watch(sys.argv[1] + "/")
        next(changes)
        print("watching", file=sys.stderr, flush=True)
        sys.stdout.buffer.write(next(changes)[1])"""
    env = {"PYTHONPATH": REPOSITORY / "client/python", "MUSTER_TICKET": server.ticket}
    readers = []
    for number in range(4):
        put(raw, "stuck", b"%d/first" % number, b"")
        readers.append(sandbox.start("/usr/bin/python3", "-B", "-c", program, number, env=env))
    for reader in readers:
        reader.wait_for("watching")
        suspend(reader.pid)
    for number in range(len(readers)):
        server(
            "broadcast", "--job", "stuck", f"{number}/v", "-", input=some_bytes(number, 20 * MIB)
        )
    server("broadcast", "--job", "other", "k", "-", input=some_bytes(9, 20 * MIB))
    assert server("wait", "--job", "other", "k").stdout == some_bytes(9, 20 * MIB)
    for number, reader in enumerate(readers):
        reader.signal(signal.SIGCONT)
        assert reader.wait().stdout == some_bytes(number, 20 * MIB)


def test_the_large_values_of_a_version_1_database_open_whole(capped, api):
    server = capped(up=False)
    shutil.copytree(REPOSITORY / "tests/fixtures/0.1.0/state", server.directory)
    (server.directory / "ticket").unlink()
    sizes = [4096, 4097, 1 * MIB, 1 * MIB + 1, 16 * MIB]
    with closing(sqlite3.connect(server.directory / "state.db")) as database, database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        keys = [key for (key,) in database.execute("SELECT key FROM state")]
        [prefix] = [key.rpartition(b"/")[0] for key in keys if b"/attempt/key/" in key]
        for number, size in enumerate(sizes):
            # In a record.Key, field 1 is the value and field 2 is the revision.
            row = api.Entry(key=some_bytes(number, size)).SerializeToString()
            row += bytes([2 << 3, number + 2])
            key = prefix + b"/" + (b"%d" % number).hex().encode()
            checksum = zlib.crc32(row, zlib.crc32(key))
            database.execute("INSERT INTO state VALUES (?, ?, ?)", (key, row, checksum))
    server.up()
    server.restart()
    for number, size in enumerate(sizes):
        assert server("wait", "--job", "standing", number).stdout == some_bytes(number, size)
    assert server("wait", "--job", "standing", "key").out.strip() == "value"


def test_the_budget_is_chosen_within_the_limits(capped, muster):
    assert "at least 64" in muster("serve", "--memory", "1M", code=2).err
    muster.serve("--memory", "100M").process.wait_for("memory budget of 100")
    capped().process.wait_for("memory budget of 96")
    for cap, budget in ((SMALL_CAP, 96), (160 * MIB, 64)):
        server = muster.serve("--memory", "1G", up=False)
        server.wrapper = ["prlimit", f"--data={cap}"]
        server.up()
        server.process.wait_for(f"memory budget of {budget}")
