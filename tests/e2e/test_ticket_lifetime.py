"""Tickets that expire, and tickets that are revoked."""

import hmac
import re

import grpc
import pytest

from harness import ANY, REPOSITORY, wait_until
from harness.delays import SHORT_TIMEOUT
from harness.raw import Raw

UNTIL_GO = ("-n", 1, "--", "sh", "-c", "echo started; muster wait go; muster broadcast k; echo end")


def issue(maker, name, *flags):
    """Returns a user who has only the new ticket, and that ticket's id."""
    said = maker("ticket", *flags, "-o", name).err
    return maker.with_env(MUSTER_TICKET=name), re.search(r"--revoke (\w+)", said)[1]


def refused(user, why):
    done = user("jobs", code=ANY)
    return done.code == 125 and why in done.err


def open_watch(api, ticket, job):
    raw = Raw(api, ticket)
    watch = raw.stub.Watch(api.WatchRequest(job=job), **raw.options)
    next(watch)
    return watch


def ending(stream):
    with pytest.raises(grpc.RpcError) as error:
        next(stream)
    return error.value.code().name, error.value.details()


def test_an_expired_ticket_ends_its_open_calls_and_stays_expired(server, api, sandbox, tmp_path):
    Raw(api, server.ticket).register("j")
    holder, _ = issue(server, "t", "--expires", f"{SHORT_TIMEOUT}s")
    watch = open_watch(api, tmp_path / "t", "j")
    waiting = holder.start("wait", "--job", "j", "never")
    code, why = ending(watch)
    assert code == "UNAUTHENTICATED"
    assert re.search(r"the ticket expired at \d{4}-.* UTC", why)
    assert why in waiting.wait(125).err

    program = "import muster; muster.Client('t').status()"
    env = {"PYTHONPATH": REPOSITORY / "client/python"}
    assert why in sandbox.run("/usr/bin/python3", "-B", "-c", program, env=env, code=1).err
    server.restart()
    assert refused(holder, why)
    assert "expired" in holder("ticket", "--read-only", code=125).err
    assert "expired" in holder("run", "--ticket", "t", "-n", 1, "true", code=125).err


def test_the_holder_cannot_make_a_ticket_last_longer(server, api, tmp_path):
    lasting, _ = issue(server, "lasting", "--expires", "1h")
    assert "cannot last longer" in lasting("ticket", "--expires", "1d", code=125).err
    holder, _ = issue(server, "t", "--expires", "1s")
    raw = Raw(api, tmp_path / "t")
    secret = raw.secret
    key, conditions = secret.split("/", 1)
    later = "expires=99999999999"
    longer = hmac.new(key.encode(), later.encode(), "sha256").hexdigest()
    wait_until(lambda: refused(holder, "expired"))
    for raw.secret in (
        f"{longer}/{conditions}/{later}",
        re.sub(r"expires=\d+", later, secret),
        re.sub(r"/expires=\d+", "", secret),
    ):
        assert raw.code("/muster.v1.Muster/ListJobs", b"") == "UNAUTHENTICATED"


@pytest.mark.parametrize("lifetime", ["0", "-1d", "soon", "99999999d"])
def test_a_lifetime_must_make_sense(muster, lifetime):
    assert "--expires" in muster("ticket", f"--expires={lifetime}", code=2).err


def test_a_running_job_outlives_its_ticket_which_covers_nothing_else(server, api):
    Raw(api, server.ticket).register("foreign", policy={"heartbeat_timeout_s": 3600})
    holder, _ = issue(server, "t", "--expires", f"{2 * SHORT_TIMEOUT}s")
    jobs = {
        "joined": holder.join("joined", *UNTIL_GO),
        "launched": holder.start("run", "--ticket", "t", "--name", "launched", *UNTIL_GO),
    }
    for job in jobs.values():
        job.wait_for(r"\] started")
    wait_until(lambda: "expired" in holder("status", "foreign", code=ANY).err)
    assert sorted(job["name"] for job in holder.jobs()) == sorted(jobs)
    assert "expired" in holder.join("new", "-n", 1, "true").wait(125).err
    assert "expired" in holder("run", "--ticket", "t", "-n", 1, "true", code=125).err

    server.restart()
    for name, job in jobs.items():
        server("broadcast", "--job", name, "go")
        assert job.wait(0).tasks["worker:0"][-1] == "end"


def test_an_expired_ticket_keeps_no_other_job_of_the_same_name_or_id(server, api, tmp_path):
    owner = Raw(api, server.ticket)
    policy = {"heartbeat_timeout_s": 3600}
    foreign = owner.register("j", run_id="foreign", policy=policy).job_id
    issue(server, "t", "--job", "j", "--expires", f"{2 * SHORT_TIMEOUT}s")
    holder = Raw(api, tmp_path / "t")
    own = holder.register("j", run_id="own", policy=policy).job_id
    assert ending(open_watch(api, tmp_path / "t", foreign))[0] == "UNAVAILABLE"
    assert holder.start("GetJob", job=foreign).code().name == "UNAUTHENTICATED"

    holder.call("Leave", job=own, agent_id="a")
    server.wait_status(lambda status: status["phase"] == "ENDED", own)
    server("rm", own)
    owner.call("CreateJob", id=own, name="j", shape={"roles": [{"name": "worker", "count": 1}]})
    assert holder.start("GetJob", job=own).code().name == "UNAUTHENTICATED"


def test_one_ticket_is_revoked_with_those_made_from_it(server, api, tmp_path):
    ann, _ = issue(server.owner, "ann")
    bob, bobs_id = issue(server.owner, "bob")
    guest, _ = issue(ann.with_env(MUSTER_STATE_DIR=None), "guest", "--read-only")
    job = ann.join("j", *UNTIL_GO)
    job.wait_for(r"\] started")
    watch = open_watch(api, tmp_path / "guest", "j")

    assert "server's own ticket" in bob("ticket", "--revoke", "ann", code=125).err
    server.owner("ticket", "--revoke", "ann")
    assert refused(ann, "revoked")
    assert refused(guest, "revoked")
    assert ending(watch)[0] == "UNAUTHENTICATED"
    assert "revoked" in job.wait(125).err
    bob("jobs")

    server.restart()
    assert refused(guest, "revoked")
    bob("jobs")
    server("ticket", "--revoke", bobs_id)
    server.restart()
    assert refused(bob, "revoked")


def test_a_ticket_is_revoked_while_the_server_is_down(server, muster):
    holder, ticket_id = issue(server, "t", "--job", "j")
    server.kill()
    for _ in range(2):
        server.owner("ticket", "--revoke", ticket_id)
    server.up()
    assert refused(holder, "revoked")

    assert "server's own" in server.owner("ticket", "--revoke", server.ticket, code=2).err
    assert "no tickets" in muster("ticket", "--revoke", "t", code=2).err
    muster("ticket", "-o", "foreign")
    assert "not this server's" in server.owner("ticket", "--revoke", "foreign", code=2).err
    server.kill()
    (server.directory / "revoked").write_text("")
    assert "revoked: the file is damaged" in server.owner("serve", code=125).err


def test_a_ticket_of_an_embedded_server_is_revoked(muster):
    job = muster.start("run", "--name", "j", *UNTIL_GO)
    job.wait_for(r"\] started")
    holder, _ = issue(muster, "t", "--job", "j", "--read-only")
    holder("jobs")
    muster("ticket", "--revoke", "t")
    assert refused(holder, "revoked")
    muster("broadcast", "go")
    job.wait(0)
