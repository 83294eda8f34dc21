"""spec, broadcast, wait and barrier."""

import json
import random

import pytest


@pytest.fixture
def job(muster):
    """A running job with two idle workers, and the ticket-less user beside it."""
    launcher = muster.start("run", "--name", "idle", "-n", 2, "sh", "-c", "echo up; exec sleep 600")
    launcher.wait_for("up$", count=2)
    yield launcher
    muster("stop", "--force", "idle")


def shell_job(muster, tasks, script, **options):
    return muster("run", "-n", tasks, "sh", "-ec", script, **options)


def test_spec_in_each_form(muster, job):
    addresses = [task["address"] for task in muster.status()["tasks"]]
    assert muster("spec").lines == [f"worker:{i} {address}" for i, address in enumerate(addresses)]
    assert json.loads(muster("spec", "--json", "idle").out) == {"worker": addresses}
    targets = {f"/job:worker/task:{i}": f"grpc://{address}" for i, address in enumerate(addresses)}
    assert json.loads(muster("spec", "--targets", "--json").out) == targets
    assert dict(line.split() for line in muster("spec", "--targets").lines) == targets


@pytest.mark.parametrize("size", [0, 1, 5 << 20])
def test_a_value_comes_back_byte_for_byte(muster, job, size):
    value = random.Random(size).randbytes(size)
    waiter = muster.start("wait", "k")
    muster("broadcast", "k", "-", input=value)
    assert waiter.wait().stdout == value


def test_a_value_over_the_limit_is_refused_with_the_number(muster, sandbox, job):
    result = sandbox.run("sh", "-c", "head -c 65M /dev/zero | muster broadcast k -", code=2)
    assert "64 MiB" in result.err


def test_several_values_are_separated(muster, job):
    muster("broadcast", "a", "1")
    muster("broadcast", "b", "-2")
    assert muster("wait", "b", "a").out == "-2\n1\n"
    assert muster("wait", "-z", "a", "b").out == "1\0-2\0"


def test_conditions_and_edits(muster, job):
    muster("broadcast", "--if-absent", "k", "a")
    assert "holds 'a'" in muster("broadcast", "--if-absent", "k", "b", code=1).err
    muster("broadcast", "--if-equal", "x", "k", "b", code=1)
    muster("broadcast", "--if-equal", "a", "k", "b")
    muster("broadcast", "--append", "k", "c")
    assert muster("wait", "k").out == "bc"
    muster("broadcast", "--delete", "k")
    assert muster("broadcast", "--add", -3, "k").out == "-3\n"


@pytest.mark.parametrize("timeout", ["0", "50ms"])
def test_a_time_out_names_what_is_missing(muster, job, timeout):
    muster("broadcast", "here")
    result = muster("wait", "--timeout", timeout, "here", "absent", code=125)
    assert "'absent'" in result.err and "'here'" not in result.err


def test_every_task_draws_another_number(muster):
    result = shell_job(muster, 8, "muster broadcast --add 1 n")
    assert sorted(int(lines[0]) for lines in result.tasks.values()) == list(range(1, 9))


def test_a_barrier_holds_until_all_have_come_and_can_be_reused(muster):
    round_ = "muster broadcast --add 1 n >/dev/null; muster barrier b; muster wait n; echo; "
    result = shell_job(muster, 4, f"{round_} muster barrier b; {round_}")
    assert list(result.tasks.values()) == [["4", "8"]] * 4


def test_a_barrier_fails_when_a_task_has_left(muster):
    result = shell_job(muster, 2, 'test "$RANK" = 1 || muster barrier b', code=125)
    assert "worker:1" in result.err


def test_a_barrier_outside_a_task_needs_a_name_to_go_by(muster, job):
    assert "--as" in muster("barrier", "b", code=2).err
    muster("barrier", "--as", "worker:0", "--among", "worker:0", "b")


def test_a_wait_ends_with_the_cause_of_the_failure(server):
    script = "echo up; muster wait go; exit 7"
    agent = server.join("j", "-n", 1, "sh", "-c", script)
    agent.wait_for("up$")
    waiter = server.start("wait", "--job", "j", "never")
    server("broadcast", "--job", "j", "go")
    agent.wait(7)
    assert "exited with code 7" in waiter.wait(125).err


def test_a_wait_in_a_task_rides_out_a_restart_of_the_server(server):
    agent = server.join("j", "-n", 1, "sh", "-ec", "muster broadcast up; muster wait k")
    server.wait_status(lambda status: status["phase"] == "RUNNING", "j")
    server("wait", "--job", "j", "up")
    server.restart()
    server("broadcast", "--job", "j", "k", "value")
    assert agent.wait().tasks == {"worker:0": ["value"]}


def test_the_keys_of_an_ended_job_are_said_to_be_gone(muster):
    shell_job(muster, 1, "muster broadcast k")
    assert "has ended or lost its server" in muster("wait", "k", code=125).err


def test_an_absent_server_is_named(server):
    server.kill()
    result = server("spec", code=125, env={"MUSTER_RECONNECT_WINDOW": 0})
    assert server.address in result.err and "refused" in result.err
    assert result.err.count("\n") == 1


def test_another_server_at_the_address_is_told_from_a_missing_one(muster, server, sandbox):
    words = muster.serve().ticket.read_text().split()
    words[1] = server.address
    ticket = sandbox.write("stale", " ".join(words))
    result = muster("jobs", code=125, env={"MUSTER_TICKET": ticket, "MUSTER_RECONNECT_WINDOW": 0})
    assert "certificate" in result.err and result.err.count("\n") == 1


def test_a_server_is_reached_by_name_whatever_the_proxy(muster, server, sandbox):
    ticket = sandbox.write("named", server.ticket.read_text().replace("127.0.0.1", "localhost"))
    muster("jobs", "--ticket", ticket, env={"https_proxy": "http://127.0.0.1:1"})
