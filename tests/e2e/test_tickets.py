"""Who may call a server, and what a ticket grants."""

import contextlib
import hashlib
import hmac
import random
import socket
import stat

import pytest

from harness import ANY
from harness.muster import unusual_lines
from harness.raw import Raw

READS = {
    "GetClusterSpec",
    "Wait",
    "Read",
    "Watch",
    "ReadLogs",
    "GetJob",
    "WatchJob",
    "GetStacks",
    "ListJobs",
    "GetServerStats",
}
UNTIL_GO = ("-n", 1, "--", "sh", "-c", "echo started; muster wait go")


def paths(api):
    import muster.v1.service_pb2 as service

    methods = service.DESCRIPTOR.services_by_name["Muster"].methods
    return {method.name: f"/muster.v1.Muster/{method.name}" for method in methods}


def narrowed(server, path, *flags):
    server("ticket", *flags, "-o", path)
    return server.with_env(MUSTER_TICKET=path)


def running(server, name):
    job = server.join(name, *UNTIL_GO)
    server.wait_status(lambda status: status["phase"] == "RUNNING", name)
    return job


def test_every_rpc_is_served_and_needs_the_secret(server, api):
    job = running(server, "j")
    raw = Raw(api, server.ticket)
    right = raw.secret
    for name, path in paths(api).items():
        for raw.secret in ("", "0" * 64, right[:-1], right + "/read-only", right.upper()):
            assert raw.code(path, b"") == "UNAUTHENTICATED", (name, raw.secret)
        raw.secret = right
        assert raw.code(path, b"\xff\xff\xff") == "INVALID_ARGUMENT", name
    assert raw.code("/muster.v1.Muster/GetJob") == "INVALID_ARGUMENT"
    assert raw.code("/muster.v2.Muster/GetJob", b"") == "UNIMPLEMENTED"
    server("broadcast", "--job", "j", "go")
    job.wait(0)


def test_a_read_only_ticket_makes_only_the_calls_that_read(server, api, tmp_path):
    server.join("j", "-n", 1, "--", "echo", "hello").wait(0)
    reader = narrowed(server, tmp_path / "reader", "--read-only")
    raw = Raw(api, tmp_path / "reader")
    allowed = {n for n, path in paths(api).items() if raw.code(path, b"") != "PERMISSION_DENIED"}
    assert allowed == READS
    assert reader("logs", "j").out == "[worker:0] hello\n"
    assert "read-only" in reader("rm", "j", code=125).err
    # A new ticket is never wider than the one it was made from.
    copy = narrowed(reader, tmp_path / "copy")
    assert "read-only" in copy("rm", "j", code=125).err


@pytest.mark.parametrize("by", ["name", "id"])
def test_a_job_ticket_reaches_no_other_job(server, api, tmp_path, by):
    jobs = [running(server, "mine"), running(server, "other")]
    other = server.status("other")["id"]
    holder = narrowed(server, tmp_path / "t", "--job", server.status("mine")[by])
    assert [job["name"] for job in holder.jobs()] == ["mine"]
    assert holder.status()["name"] == "mine"
    raw = Raw(api, tmp_path / "t")
    for job in ("other", other):
        for name in ("GetServerStats", "RevokeTicket"):
            assert raw.code(paths(api)[name], b"") == "PERMISSION_DENIED"
        unnamed = {"ListJobs", "GetServerStats", "RevokeTicket", "Control", "CreateJob", "Register"}
        for name in paths(api).keys() - unnamed:
            request = getattr(api, f"{name}Request")(job=job).SerializeToString()
            assert raw.code(paths(api)[name], request) == "PERMISSION_DENIED", name
        holder.join(job, "-n", 1, "--", "true").wait(125)
    assert "only for the job" in holder("ticket", "--job", "other", code=125).err

    holder("broadcast", "go")
    server("broadcast", "--job", "other", "go")
    for job in jobs:
        job.wait(0)


def test_any_client_can_narrow_a_secret_as_specified(server, api):
    def add(secret, condition):
        key = hmac.new(secret[:64].encode(), condition.encode(), "sha256").hexdigest()
        return f"{key}{secret[64:]}/{condition}"

    raw = Raw(api, server.ticket)
    made = server("ticket", "--job", "a", "--read-only")
    secret = made.out.split()[2]
    raw.secret = add(add(add(raw.secret, secret.split("/")[1]), "job=a"), "read-only")
    assert raw.secret == secret
    assert hashlib.sha256(secret[:64].encode()).hexdigest()[:16] in made.err
    assert raw.code("/muster.v1.Muster/ListJobs", b"") == "OK"
    raw.secret = add(raw.secret, "job=b")
    assert raw.code("/muster.v1.Muster/ListJobs", b"") == "UNAUTHENTICATED"


def test_another_servers_certificate_or_secret_is_refused(muster, server, tmp_path):
    own = server.ticket.read_text().split()
    foreign = muster("ticket").out.split()
    for place, word in ((2, "secret"), (3, "certificate")):
        (tmp_path / "t").write_text(" ".join([*own[:place], foreign[place], *own[place + 1 :]]))
        error = muster("jobs", "--ticket", "t", code=125).err
        assert word in error
        assert own[2] not in error and foreign[2] not in error


def test_stray_bytes_on_the_port_harm_nothing(server):
    job = running(server, "j")
    noise = random.Random(1)
    starts = (b"", b"GET / HTTP/1.1\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x16\x03\x01")
    for start in starts * 5:
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(start + noise.randbytes(noise.randrange(2000)))
    server("broadcast", "--job", "j", "go")
    job.wait(0)
    assert len(unusual_lines(server.process.err)) == 1


def test_no_secret_is_visible_to_others(muster, server, sandbox):
    jobs = [running(server, "j"), muster.start("run", *UNTIL_GO)]
    jobs[1].wait_for(r"\] started")
    tickets = [server.ticket, *muster.state_dir.glob("jobs/*/ticket")]
    secrets = [ticket.read_text().split()[2] for ticket in tickets]
    assert len(secrets) == 2
    shown = [str(proc.argv) for proc in sandbox.processes()]
    shown += [server("status", "--json").out, muster("status", "--json").out, server.process.err]
    assert not [text for text in shown for secret in secrets if secret in text]
    for directory in (server.directory, muster.state_dir):
        for path in (directory, *directory.rglob("*")):
            with contextlib.suppress(FileNotFoundError):  # It was a draft, and has been renamed.
                assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    server("broadcast", "--job", "j", "go")
    muster("broadcast", "go")
    for job in jobs:
        job.wait(0)


def test_a_ticket_survives_editors_and_mail(muster, server, tmp_path):
    line = server.ticket.read_text().strip()
    for text in (line, f"\ufeff{line}\r\n", f"\n  {line} \t\n\n", line.replace(" ", "\r\n")):
        (tmp_path / "t").write_bytes(text.encode())
        muster("jobs", "--ticket", "t")


def test_a_bad_ticket_gets_one_line_that_shows_no_secret(muster, server, tmp_path):
    line = server.ticket.read_text()
    cases = {
        "": "not a ticket",
        line[:-100]: "cut short",
        line[:60]: "cut short",
        line.replace("muster1", "muster2", 1): "version 2",
    }
    for text, cause in cases.items():
        (tmp_path / "t").write_text(text)
        error = muster("jobs", "--ticket", "t", code=2).err
        assert cause in error and len(error.splitlines()) == 1
    error = muster("jobs", env={"MUSTER_TICKET": line}, code=2).err
    assert "path" in error and line.split()[2] not in error
    assert "missing" in muster("jobs", "--ticket", "missing", code=ANY).err


def test_a_ticket_made_before_the_first_start_works(muster, tmp_path):
    muster("ticket", "--advertise", "127.0.0.1", "-o", "t")
    assert stat.S_IMODE((tmp_path / "t").stat().st_mode) == 0o600
    job = muster.join("early", "--ticket", "t", "-n", 1, "--", "true")
    muster.start("serve", "--listen", "127.0.0.1:0").wait_for("serving at")
    job.wait(0)
    own, early = (
        path.read_text().split() for path in (muster.state_dir / "ticket", tmp_path / "t")
    )
    assert own[1::2] == early[1::2], "the address and the certificate"


def test_a_ticket_for_a_run_reaches_its_embedded_server(muster):
    job = muster.start("run", "--name", "j", *UNTIL_GO)
    job.wait_for(r"\] started")
    muster("ticket", "--job", "j", "--read-only", "-o", "t")
    assert muster.status("--ticket", "t")["phase"] == "RUNNING"
    muster("stop", "--ticket", "t", "j", code=125)
    muster("broadcast", "go")
    job.wait(0)
    assert "has ended" in muster("ticket", "--job", muster.status()["id"], code=125).err


def test_insecure_needs_neither_tls_nor_a_secret(muster, api):
    server = muster.serve("--insecure")
    server.process.wait_for("--insecure")
    assert server.ticket.read_text().split()[3] == "-"
    raw = Raw(api, server.ticket)
    raw.secret = ""
    assert raw.register("j").job_name == "j"


def test_the_ticket_of_a_task_under_run_starts_no_other_job(muster):
    run = muster("run", "-n", 1, "muster", "join", "--job", "other", "-n", 1, "true", code=ANY)
    assert "this ticket is only for job" in run.err
    assert len(muster.jobs()) == 1
