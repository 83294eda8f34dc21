"""`muster dashboard` and `muster report` over plain HTTP. tests/interop has a real browser."""

import json
import re
import signal
import socket

import pytest

from harness import ANY, wait_until
from harness.dashboard import Dashboard
from harness.gpus import change_gpu, fake_gpus
from harness.raw import Raw

UNTIL_GO = ("sh", "-c", "echo up $$; muster wait go")
FAILS_ONCE = ("--max-restarts", 1, "sh", "-c", "echo hello; [ $MUSTER_ATTEMPT = 1 ]")


def unpainted(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def data_of_report(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html, re.S)[1])


def test_a_request_without_the_token_or_with_another_host_gets_nothing(muster):
    muster("run", "--name", "hidden", "-n", 1, "echo", "hidden")
    dashboard = Dashboard(muster)
    assert (
        f"ssh -N -L {dashboard.port}:127.0.0.1:{dashboard.port} "
        in (dashboard.process.wait_for("ssh .*\n")[0])
    )
    token = dashboard.token
    right = {"Authorization": f"Bearer {token}"}
    paths = ["/", "/metrics", "/api/jobs", "/api/job?job=hidden", "/api/logs?job=hidden"]
    for path in [*paths, "/nothing", "/api/job?broken"]:
        wrong = [f"Bearer {one}" for one in ("", token[:-1], token + "0", "0" * len(token))]
        for headers in [{}, {"Cookie": f"token={token}"}, *({"Authorization": a} for a in wrong)]:
            response = dashboard.request(path, headers)
            assert (response.status, b"hidden" in response.read()) == (401, False), headers
        for host in ("a.test", "localhost.a.test", "127.0.0.1.a.test:80", "localhost:80@a", ""):
            response = dashboard.request(path, right | {"Host": host})
            assert (response.status, b"hidden" in response.read()) == (403, False), host
        absolute = dashboard.request(f"http://a.test{path}", right | {"Host": "localhost"})
        assert absolute.status == 403
    for path in paths:
        # A tunnel may have another port.
        for host in ("localhost:9", "LOCALHOST", "[::1]:9", "127.0.0.1"):
            assert dashboard.request(path, right | {"Host": host}).status == 200
        assert dashboard.request(path, method="POST").status == 501

    page = dashboard.request(f"/?token={token}", {})
    policy = page.headers["Content-Security-Policy"]
    assert (page.status, page.headers["Referrer-Policy"]) == (200, "no-referrer")
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", dashboard.port))
    assert Dashboard(muster).token != token
    dashboard.process.signal(signal.SIGINT)
    dashboard.process.wait(0)


def test_tokens_are_kept_in_files_and_a_scrapers_opens_only_the_metrics(muster, tmp_path):
    options = ("--token-file", "page", "--metrics-token-file", "scrape")
    first = Dashboard(muster, *options)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("page", "scrape")] == [0o600] * 2
    scraper = {"Authorization": f"Bearer {(tmp_path / 'scrape').read_text().strip()}"}
    # As an editor on Windows saves it.
    (tmp_path / "page").write_bytes(b"\xef\xbb\xbf" + first.token.encode() + b"\r\n")
    second = Dashboard(muster, *options)
    assert second.token == first.token
    statuses = [second.request(path, scraper).status for path in ("/metrics", "/", "/api/jobs")]
    assert statuses == [200, 401, 401]

    for text in ("", "short", "two words of a long text"):
        (tmp_path / "bad").write_text(text)
        assert "bad must hold a token" in muster("dashboard", "--token-file", "bad", code=2).err
    assert "give another file" in muster("dashboard", *options[:3], "page", code=2).err
    assert "give another --port" in muster("dashboard", "--port", first.port, code=125).err
    assert "missing" in muster("dashboard", "--ticket", "missing", code=125).err


def test_jobs_are_listed_with_the_live_first_and_are_searched(muster):
    live = muster.start("run", "--name", "old", "-n", 1, *UNTIL_GO)
    live.wait_for("up")
    muster("run", "--name", "good", "--env", "KEY=hush", "-n", 2, "echo", "Needle")
    muster("run", "--name", "bad", "-n", 1, "sh", "-c", "exit 7", code=7)
    dashboard = Dashboard(muster)

    def names(**query):
        return [job["name"] for job in dashboard.get("jobs", **query)["jobs"]]

    assert names() == ["old", "bad", "good"]
    assert names(search="needle") == names(search="GOOD succ") == ["good"]
    assert names(search="code 7") == ["bad"]
    assert names(search="hush") == []
    listed = dashboard.get("jobs", limit=2)
    assert (len(listed["jobs"]), listed["matching"]) == (2, 3)
    good = dashboard.get("job", job="good")
    assert (good["row"]["command"], good["row"]["tasks"]) == ("echo Needle", 2)
    assert "hush" not in json.dumps(good)

    # The verdict is the one that the commands print.
    bad = dashboard.get("job", job="bad")
    assert muster("status", "bad").out.endswith(f"{bad['headline']}\n{unpainted(bad['details'])}")
    for name, query, status, message in [
        ("job", {"job": "nobody"}, 404, "no job has the name"),
        ("job", {"job": "../x"}, 400, "../x"),
        ("job", {}, 400, "names no job"),
        ("jobs", {"limit": "many"}, 400, "'many' is not a number"),
        ("task", {"job": "bad", "task": "worker:5"}, 404, "has no task worker:5"),
        ("stacks", {"job": "old", "task": "?"}, 400, "?"),
        ("logs", {"job": "bad", "grep": "("}, 400, "grep: "),
        ("logs", {"job": "bad", "tail": "few"}, 400, "tail: 'few'"),
    ]:
        response = dashboard.api(name, **query)
        assert (response.status, message in response.read().decode()) == (status, True), query


def test_logs_have_the_lines_of_the_command(muster):
    script = r"""seq 300; echo "own $RANK" >&2; printf 'bar 1\rbar 2\r\nlast'
        muster barrier printed; [ $MUSTER_ATTEMPT = 1 ]"""
    muster("run", "--name", "j", "--max-restarts", 1, "-n", 3, "sh", "-c", script)
    dashboard = Dashboard(muster)
    for options in [
        {},
        {"tail": 2},
        {"grep": "(?i)OWN|^29"},
        {"task": "worker:1-2", "attempt": "last", "stream": "stderr"},
        {"fold": "true"},
        {"fold": "true", "grep": "^1", "attempt": 0},
        {"timestamps": "true", "since": "1h", "tail": 1},
    ]:
        words = [f"--{k}" if v == "true" else f"--{k}={v}" for k, v in options.items()]
        printed = muster.shell.run("sh", "-c", 'muster logs j "$@" 2>&1', "-", *words).out
        assert dashboard.log_lines(job="j", **options) == printed.splitlines() != [], options

    muster("run", "--name", "odd", "-n", 1, "printf", r"\033[2J\377\n%09000d\nend\n", 0)
    assert dashboard.log_lines(job="odd") == [
        r"[worker:0] \x1b[2J\xff",
        f"[worker:0] {'0' * 4085} [and 4.8 KiB more]",
        "[worker:0] end",
    ]


def test_a_log_is_followed_and_readers_that_leave_are_forgotten(muster):
    # The job outlasts the test, since its server would end with it and cut the reader off.
    script = "echo up; muster wait go; echo on; sleep 600"
    muster.start("run", "--name", "j", "-n", 1, "sh", "-c", script).wait_for("up")
    dashboard = Dashboard(muster)

    def follow():
        response = dashboard.api("logs", job="j", follow="true")
        assert any("[worker:0] up" in json.loads(line)["lines"] for line in response)
        return response

    def pipes():
        descriptors = f"/proc/{dashboard.process.pid}/fd"
        return muster.shell.run("ls", "-l", descriptors, code=ANY).out.count("pipe:")

    staying = follow()
    before = pipes()
    leaving = [follow() for _ in range(5)]
    assert pipes() > before
    for reader in leaving:
        reader.close()
    wait_until(lambda: pipes() == before, "the readers that have left to be dropped")
    muster("broadcast", "go")
    assert any("[worker:0] on" in json.loads(line)["lines"] for line in staying)


@pytest.mark.parametrize("placement", [("--gpus", 1, "-n", 2), ("--per-host", "gpu"), ("-n", 2)])
def test_the_use_of_cpu_memory_and_gpus_outlives_the_job(muster, sandbox, placement):
    fake_gpus(sandbox, 2)
    change_gpu(sandbox, 0, percent=90, used_mib=300)
    change_gpu(sandbox, 1, percent=30, used_mib=100)
    run = muster.start("run", "--name", "j", *placement, *UNTIL_GO)
    for index in range(2):
        pid = run.wait_for(rf"worker:{index}\] up (\d+)")[1]
        # Only a job that was given no GPUs is matched to them by its processes.
        if placement[0] == "-n":
            change_gpu(sandbox, index, pid=int(pid))
    dashboard = Dashboard(muster)

    # The first step may have a task that is only starting, and the last one that has ended.
    def steady_steps(view):
        means = view["usage"].get("gpu_percent", {}).get("mean", [])
        return [step for step in range(1, len(means) - 1) if means[step] == 60]

    step = steady_steps(dashboard.wait_job(steady_steps, "j"))[-1]
    facts = dashboard.get("task", job="j", task="worker:1")["facts"]
    assert {("GPU", "30%"), ("GPU memory", "100 MiB")} <= {(f["label"], f["text"]) for f in facts}
    muster("broadcast", "go")
    run.wait(0)

    usage = Dashboard(muster).get("job", job="j")["usage"]
    assert [usage["gpu_percent"][part][step] for part in ("least", "mean", "most")] == [30, 60, 90]
    assert usage["gpu_memory"]["most"][step] == pytest.approx(300 * 2**20)
    assert usage["memory"]["least"][step] > 2**20
    assert len(usage["cpu_percent"]["mean"]) == len(usage["memory"]["mean"])
    assert "usage" not in muster.jobs()[0]


def test_output_is_counted_by_its_size_before_compression(server):
    server.join("j", "-n", 1, "--", "sh", "-c", "yes | head -c 100000").wait(0)
    Dashboard(server).wait_metrics({"stored_log_bytes": 100_000})


def test_a_read_only_ticket_is_enough_and_a_restart_of_the_server_loses_nothing(server, tmp_path):
    server("ticket", "--read-only", "-o", "reader")
    dashboard = Dashboard(server, "--ticket", "reader")
    job = server.join("j", "-n", 1, "--", *UNTIL_GO)
    before = dashboard.wait_job(lambda view: "memory" in view["usage"], "j")["usage"]
    wait_until(lambda: "main thread" in dashboard.get("stacks", job="j")["text"], "a stack")
    printed = len(job.wait_for(r"up \d+\n")[0])
    dashboard.wait_metrics({'servers{kind="standing"}': 1, "log_bytes_total": printed})

    server.process.signal(signal.SIGTERM)
    server.process.wait(0)
    wait_until(lambda: dashboard.api("job", job="j").status == 503, "the loss to be told")
    dashboard.wait_metrics({"up": 0, "log_bytes_total": printed})
    server.up()
    after = dashboard.wait_job(bool, "j")["usage"]
    assert after["start_at"] == before["start_at"]
    dashboard.wait_metrics({"up": 1, "log_bytes_total": printed, "stored_log_bytes": printed})
    server("broadcast", "go")
    job.wait(0)
    server.restart()
    ended = dashboard.wait_job(lambda view: view["row"]["ended"], "j")
    assert ended["usage"]["start_at"] == before["start_at"]


def test_counters_start_with_the_dashboard_and_never_fall(muster):
    muster("run", "--name", "before", "-n", 1, *FAILS_ONCE)
    dashboard = Dashboard(muster)
    dashboard.wait_metrics({"restarts_total": 0, "stored_restarts": 1})
    muster("run", "--name", "after", "-n", 1, *FAILS_ONCE)
    live = muster.start("run", "--name", "live", "-n", 3, "sleep", 600)
    counted = {
        "restarts_total": 1,
        "log_bytes_total": 12,
        'jobs_ended_total{result="succeeded"}': 1,
    }
    gauges = {'tasks{state="running"}': 3, 'jobs{state="succeeded"}': 2}
    samples = dashboard.wait_metrics(counted | gauges | {'servers{kind="embedded"}': 1})
    assert samples['server_memory_bytes{kind="embedded"}'] > 2**20
    assert samples['lost_seconds_total{reason="restarting"}'] > 0
    assert samples['call_duration_seconds_count{method="GetJob"}'] > 0
    assert not any(re.search("before|after|live", name) for name in samples)

    muster("rm", "before", "after")
    muster("stop")
    live.wait(143)
    dashboard.wait_metrics(
        counted | {"stored_restarts": 0, 'jobs{state="stopped"}': 1, 'tasks{state="running"}': 0}
    )


def test_a_silent_host_is_shown_and_its_loss_is_counted(server):
    dashboard = Dashboard(server)
    job = server.join("j", "-n", 1, "--heartbeat-timeout", 3, "--", *UNTIL_GO)
    job.wait_for("up")
    job.signal(signal.SIGSTOP)
    view = dashboard.wait_job(lambda view: view["row"]["ended"], "j")
    assert [task["state"] for task in view["odd_tasks"]] == ["lost"]
    assert "lost hosts" in [fact["label"] for fact in view["facts"]]
    assert "detecting" in [spent["kind"] for spent in view["attempts"][0]["time"]]
    samples = dashboard.wait_metrics({"hosts_lost_total": 1})
    assert samples['lost_seconds_total{reason="detecting"}'] > 0


def test_a_report_holds_the_odd_tasks_of_a_large_job_and_no_secret(server, tmp_path):
    # What a shell or a barrier says as it is stopped would push a line out.
    script = """exec 2>/dev/null; seq 150; muster barrier printed
        [ $RANK != 69 ] || exit 3; sleep 600"""
    options = ("--name", "j", "--env", "KEY=hush", "-n", 70)
    server("run", "--ticket", server.ticket, *options, "sh", "-c", script, code=3)
    assert "wrote the report on job j" in server("report", "-o", "report.html").err
    html = (tmp_path / "report.html").read_text()
    assert "hush" not in html and server.ticket.read_text().split()[2] not in html
    report = data_of_report(html)
    assert "worker:69" in report["job"]["headline"]
    assert len(report["tasks"]) == 64
    ranges = report["job"]["map"]
    assert (sum(ranges["range_sizes"]), ranges["range_first_indices"][-1]) == (70, 69)
    for task in ("[worker:0]", "[worker:68]", "[worker:69]"):
        own = [line for line in report["log_lines"] if line.startswith(task)]
        assert own == [f"{task} {number}" for number in range(51, 151)]

    assert server("report", "j", "-o", "-").out.startswith("<!doctype html>")
    server("report")
    assert (tmp_path / f"muster-{report['job']['row']['id']}.html").exists()
    assert "missing/r.html" in server("report", "-o", "missing/r.html", code=125).err


def test_long_lines_of_its_peers_do_not_push_the_task_at_fault_out_of_a_report(muster):
    script = """[ $RANK = 0 ] && echo why; muster barrier said
        [ $RANK = 0 ] || seq -f %04000g 100; muster barrier printed
        [ $RANK = 0 ] && exit 3; sleep 600"""
    muster("run", "-n", 13, "sh", "-c", script, code=3)
    report = data_of_report(muster("report", "-o", "-").out)
    assert {"[worker:0] why", f"[worker:12] {100:04000}"} <= set(report["log_lines"])
    assert sum(map(len, report["log_lines"])) <= 4 << 20
    assert "(up to 315.1 KiB)" in report["log_caption"]


def test_hosts_are_listed_in_order_and_are_found_by_name(server, api):
    raw = Raw(api, server.ticket)
    shape = {"roles": [{"name": "worker", "count": 5}]}
    dashboard = Dashboard(server)
    calls = []
    for name, listed in [
        ("n10", "n10"),
        ("login", "login,n10"),
        ("n9", "login,n[9-10]"),
        ("n9", "login,n[9-10]"),
        ("n11", "login,n[9-11]"),
    ]:
        offer = {"name": name, "slots": [{"port": 1}]}
        calls.append(
            raw.start("Register", job="j", agent_id=str(len(calls)), shape=shape, offer=offer)
        )
        dashboard.wait_job(lambda view, listed=listed: view["row"]["hosts"] == listed, "j")
    dashboard.wait_matches("n11", 1)
    dashboard.wait_matches("n10", 1)
    dashboard.wait_matches("n12", 0)
