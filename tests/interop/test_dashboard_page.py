"""The dashboard's page and the report, in a real Chromium.

With MUSTER_SCREENSHOTS=DIRECTORY, each view is saved there: light, dark and narrow.
"""

import os
import queue
import signal
from pathlib import Path

import pytest

from harness import REPOSITORY, need_program, wait_until
from harness.dashboard import Dashboard
from harness.gpus import change_gpu, fake_gpus
from harness.raw import Raw

LINES = ".log .block > div"
# Rank 2 hangs in the first attempt until the test lets it fail, and fails again in the second.
TRAIN = """
    import os, muster
    def next_batch():
        raise ValueError(open("batches").read())
    client = muster.Client()
    rank = os.environ["RANK"]
    for step in range(40):
        print(f"step {step} loss {2.3 * 0.97 ** step:.3f}")
    print(f"rank {rank} is ready", flush=True)
    if rank == "2":
        next_batch()
    client.barrier("step")
"""
MARKUP = "</script><img src=x onerror=window.hacked=1><b>&amp;"


@pytest.fixture
def browser(sandbox):
    need_program("chromedriver", "chromium-driver")
    pytest.importorskip("selenium")
    from harness.browser import Browser

    with Browser(sandbox) as started:
        yield started
        assert started.console_errors() == []


@pytest.fixture
def keys(browser):
    from selenium.webdriver import Keys

    return Keys


def check_layouts(browser, name):
    """Checks that the view fits a wide and a narrow window, and that it follows the scheme."""
    backgrounds = set()
    for scheme, width in (("dark", 1200), ("light", 400), ("light", 1200)):
        browser.set_screen(width, 900, scheme)
        fits = "document.documentElement.scrollWidth <= innerWidth"
        wait_until(lambda fits=fits: browser.evaluate(fits), f"{name} to fit {width} pixels")
        # A job's log is open at its end, and that end is in the window.
        in_sight = """[...document.querySelectorAll("main > .log .block:last-of-type")].every(
            last => last.getBoundingClientRect().bottom <= innerHeight)"""
        wait_until(lambda test=in_sight: browser.evaluate(test), f"the end of {name}")
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        if directory := os.environ.get("MUSTER_SCREENSHOTS"):
            height = browser.evaluate("document.documentElement.scrollHeight")
            if not browser.texts("main > .log"):
                browser.set_screen(width, height, scheme)
            browser.driver.save_screenshot(str(Path(directory, f"{name}-{scheme}-{width}.png")))
    browser.set_screen(1200, 900)
    assert len(backgrounds) == 2


def run_python(muster, script, *options):
    path = f"PYTHONPATH={REPOSITORY}/client/python"
    return muster.start("run", *options, "--env", path, "/usr/bin/python3", "-B", script)


def test_the_page_follows_a_job_through_a_hang_a_restart_and_a_failure(
    muster, sandbox, browser, keys
):
    sandbox.run("mkfifo", "batches")
    sandbox.write("train.py", TRAIN)
    fake_gpus(sandbox, 4)
    for index in range(4):
        change_gpu(sandbox, index, percent=95 - 10 * index, used_mib=200 + index)
    dashboard = Dashboard(muster)
    browser.open(dashboard.url)
    browser.wait_text("main", "There are no jobs yet")
    muster("run", "--name", "warm-up", "-n", 1, "true")
    options = ("--name", "resnet", "-n", 4, "--gpus", 1, "--max-restarts", 1)
    run = run_python(muster, "train.py", *options)

    browser.click("resnet")
    browser.wait_text(".verdict", r"no progress for \d+s: worker:2 .* is stuck at train.py:3")
    browser.wait_text(".odd tr", "^worker:2.*the others wait for it")
    browser.wait_text("figcaption", "^GPU at most 95%")
    check_layouts(browser, "4-hang")
    dashboard.wait_metrics({"jobs_hung": 1, "hangs_total": 1})
    browser.click("Stacks")
    browser.wait_text("pre", r"worker:2 +stuck for .* train.py:3 .*the others wait for this task")
    browser.wait_text("pre", r"worker:0-1,3 +waiting for")
    check_layouts(browser, "4-stacks")

    # The keyboard alone leads from the map to a task.
    browser.click("Overview")
    browser.wait_text(".readout", "4 tasks on 1 host")
    browser.type(keys.TAB * 3 + keys.ARROW_RIGHT * 2)
    browser.wait_text(".readout", "^worker:2 on .*: running, at fault")
    browser.type(keys.ENTER)
    browser.wait_text("pre", "in next_batch")
    browser.wait_text(LINES, r"^\[worker:2\] rank 2 is ready")
    assert not any("worker:1" in line for line in browser.texts(LINES))
    check_layouts(browser, "4-task")
    # Each of the two views has read the stacks once, however often the page has been drawn.
    assert dashboard.metrics()['call_duration_seconds_count{method="GetStacks"}'] == 2

    browser.click("Logs")
    browser.wait_text(LINES, "rank 0 is ready")
    (sandbox.cwd / "batches").write_text("bad batch")
    browser.wait_text(LINES, "ValueError: bad batch")
    browser.wait_text(LINES, "output of attempt 1")
    check_layouts(browser, "4-logs")
    browser.click("Overview")
    browser.wait_text(".attempts summary", "worker:2 on .* exited with code 1")
    browser.wait_text(".legend", "lost to restarts")
    run.wait_for("rank 2 is ready", count=2)
    (sandbox.cwd / "batches").write_text("worse batch")
    run.wait(1)
    browser.wait_text(".verdict", "^the job failed in attempt 1: worker:2")
    browser.wait_text(".verdict pre", "ValueError: worse batch")
    browser.wait_text("figcaption", "^Memory at most")
    check_layouts(browser, "4-failed")

    # A search is the command's, and its place survives a reload and the Back button.
    browser.click("Logs")
    browser.wait_text(LINES, "worse batch")
    browser.type(f"/step 1[0-2] {keys.ENTER}")
    browser.click("Fold", "label")
    options = "--grep 'step 1[0-2] ' --fold"
    printed = sandbox.run("sh", "-c", f"muster logs resnet {options} 2>&1").out.splitlines()
    assert "[worker:0-3] step 10 loss 1.696" in printed
    wait_until(lambda: browser.texts(LINES) == printed, "the folded lines")
    browser.driver.refresh()
    wait_until(lambda: browser.texts(LINES) == printed, "the same lines after a reload")
    browser.driver.back()
    browser.wait_text(LINES, r"^\[worker:3\] step 10")
    browser.click("Jobs")
    browser.wait_text("tbody tr", "warm-up")
    check_layouts(browser, "4-jobs")
    browser.type("/ train.py FAILED")
    wait_until(lambda: browser.texts("tbody a") == ["resnet"], "the search")

    # The report needs neither the dashboard nor the job.
    muster("report", "resnet", "-o", "report.html")
    dashboard.process.kill()
    muster("rm", "resnet")
    browser.open((sandbox.cwd / "report.html").as_uri())
    browser.wait_text(".verdict pre", "ValueError: worse batch")
    browser.wait_text("figcaption", "^GPU memory")
    check_layouts(browser, "4-report")
    browser.click("worker:2")
    browser.wait_text(LINES, "ValueError: worse batch")
    check_layouts(browser, "4-report-task")


def test_users_text_stays_text(muster, sandbox, browser):
    script = sandbox.write(
        f"{MARKUP[9:]}.py",
        f"""
        import muster, time
        client = muster.Client()
        urls = ["https://a.test/?a=<b>", "HTTP://b.test", "javascript:hacked=1", "data:,x",
                " javascript:hacked=1//http://", "//c.test", "file:///", "ht\\ttp://d.test"]
        for place, url in enumerate(urls):
            client.broadcast(f"url/{{place}}", url)
        client.broadcast("url/{MARKUP}\\x1b[31m", "{MARKUP}\\x1b[31m")
        print("{MARKUP}\\x1b[31m\\x1b]8;;https://e.test\\x07", flush=True)
        client.wait("go")  # {MARKUP}
        raise ValueError("{MARKUP}")
        """,
    )
    run = run_python(muster, script, "--name", "j", "-n", 1)
    run.wait_for("hacked")
    dashboard = Dashboard(muster)

    def check(place, selector, escape=""):
        browser.open(place)
        wait_until(lambda: any(MARKUP + escape in text for text in browser.texts(selector)), place)
        assert browser.texts("#page img, #page b, #page script") == []
        assert browser.evaluate("window.hacked") is None
        return browser.evaluate("[...document.links].map(link => link.getAttribute('href'))")

    def check_views(page, stacks):
        links = check(f"{page}#job=j", "dd", r"\x1b[31m")
        assert [link for link in links if link[0] != "#"] == [
            "https://a.test/?a=<b>",
            "HTTP://b.test",
        ]
        check(f"{page}#job=j&view=logs", LINES, r"\x1b[31m\x1b]8;;https://e.test\x07")
        if stacks:
            check(f"{page}#job=j&view=stacks", "pre")
            check(f"{page}#job=j&task=worker:0", "pre")

    check_views(dashboard.url, stacks=True)
    muster("report", "-o", "live.html")
    check_views((sandbox.cwd / "live.html").as_uri(), stacks=True)
    muster("broadcast", "go")
    run.wait(1)
    check(f"{dashboard.url}#job=j", ".verdict pre")
    check(f"{dashboard.url}#job={MARKUP.replace('&', '%26')}", ".problem")


def test_the_page_says_when_it_has_lost_a_server_and_recovers(server, browser):
    job = server.join("j", "-n", 1, "--", "sh", "-c", "echo up; muster wait go; echo on; sleep 600")
    job.wait_for("up")
    dashboard = Dashboard(server, "--token-file", "token")
    browser.open(f"{dashboard.url}#job=j&view=logs")
    browser.wait_text(LINES, "up")

    server.kill()
    browser.wait_text(".lost", f"Lost the server: .*{server.address}")
    assert browser.texts(LINES) == ["[worker:0] up"]
    server.up()
    wait_until(lambda: not browser.texts(".lost"), "the page to find the server again")

    dashboard.process.signal(signal.SIGTERM)
    browser.wait_text(".lost", "the dashboard does not answer")
    Dashboard(server, "--token-file", "token", "--port", dashboard.port)
    server("broadcast", "go")
    wait_until(lambda: browser.texts(LINES) == ["[worker:0] up", "[worker:0] on"], "the new line")
    wait_until(lambda: not browser.texts(".lost"), "the page to find the dashboard again")


def test_a_flood_fills_a_bounded_window_and_scrolling_up_holds_it(muster, browser, keys):
    script = """echo up; muster wait flood; seq 200000; muster wait on; echo later; sleep 600"""
    run = muster.start("run", "--name", "j", "-n", 1, "sh", "-c", script)
    run.wait_for("up")
    dashboard = Dashboard(muster)
    browser.open(f"{dashboard.url}#job=j&view=logs")
    browser.wait_text(LINES, "up")
    muster("broadcast", "flood")
    browser.wait_text(".log .block:last-child", "200000$")
    assert len(browser.texts(LINES)) <= 10_000

    browser.wait_text(".log-status", "Following")
    browser.click("", ".log")
    browser.type(keys.PAGE_UP)
    browser.wait_text(".log-status", "Paused")
    muster("broadcast", "on")
    run.wait_for("later")
    browser.click("To the end")
    browser.wait_text(".log .block:last-child", "later$")

    browser.open(f"{dashboard.url}#job=j&view=logs&from=start")
    browser.wait_text(".log-status", "The page holds no more")
    assert browser.texts(LINES)[:2] == ["[worker:0] up", "[worker:0] 1"]


class ImaginaryHosts:
    """Agents of the job "large" that run nothing, and report what the test says."""

    def __init__(self, api, ticket, hosts, slots):
        self.api = api
        self.raw = Raw(api, ticket)
        self.slots = slots
        self.reports = [queue.SimpleQueue() for _ in range(hosts)]
        self.streams = []
        # Hosts register in any order.
        for host, reports in reversed(list(enumerate(self.reports))):
            offer = {"name": f"gpu{host:03}", "node_rank": host, "slots": [{"port": 1}] * slots}
            registration = api.RegisterRequest(
                job="large",
                agent_id=str(host),
                shape={"roles": [{"name": "worker", "count": hosts * slots}]},
                policy={"heartbeat_timeout_s": 600},
                offer=offer,
            )
            reports.put(api.AgentReport(register=registration))
            self.streams.append(
                self.raw.stub.Control(self.with_heartbeats(reports), **self.raw.options)
            )
        for stream in self.streams:
            assert any(order.wanted.placement.assignments for order in stream)

    def with_heartbeats(self, reports):
        while True:
            try:
                report = reports.get(timeout=4)
            except queue.Empty:
                report = self.api.AgentReport()
            if report is None:
                return
            yield report

    def report(self, state_of):
        for host, reports in enumerate(self.reports):
            states = [state_of(host * self.slots + slot) for slot in range(self.slots)]
            slots = [{"slot": slot, "state": state} for slot, state in enumerate(states)]
            reports.put(self.api.AgentReport(slots=slots))

    def print(self, text_of):
        chunks = [
            {"task": {"role": "worker", "index": rank}, "data": text_of(rank).encode(), "time": 1}
            for rank in range(len(self.reports) * self.slots)
        ]
        request = self.api.UploadLogsRequest(job="large", host="gpu", chunks=chunks)
        list(self.raw.stub.UploadLogs(iter([request]), **self.raw.options))

    def close(self):
        for reports, stream in zip(reversed(self.reports), self.streams, strict=True):
            reports.put(None)
            stream.cancel()


def test_the_odd_ones_stand_out_among_4096_tasks(request, server, api, browser, tmp_path):
    hosts = ImaginaryHosts(api, server.ticket, 512, 8)
    request.addfinalizer(hosts.close)

    def running(rank):
        cpu = 2 if rank == 1234 else 300 + rank % 90
        state = {"phase": "RUNNING", "cpu_percent": cpu, "memory": (20 << 30) + (rank << 20)}
        return {"phase": "INITIALIZING"} if rank // 8 == 400 else state

    hosts.report(running)
    hosts.print(lambda rank: "step 1\n" + ("NCCL WARN slow link\n" if rank == 77 else "step 2\n"))
    dashboard = Dashboard(server)
    browser.open(dashboard.url)
    browser.wait_text("tbody tr", r"large.*gpu\[000-511\]4,096")
    # This job has no record, so only its list of hosts can match.
    assert [dashboard.get("jobs", search=host)["matching"] for host in ("gpu312", "gpu512")] == [
        1,
        0,
    ]
    check_layouts(browser, "4096-jobs")
    browser.click("large")
    browser.wait_text(".odd tr", "^worker:1234gpu154.*idle$")
    browser.wait_text(".odd tr", "^worker:3207gpu400.*behind its peers$")
    browser.wait_text(".legend", "4,087 running")
    browser.wait_text("figcaption", "^Memory at most 24 GiB")
    check_layouts(browser, "4096-odd")
    browser.click("Logs")
    browser.wait_text(LINES, r"^\[worker:4095\] step 2$")
    check_layouts(browser, "4096-unfolded")
    browser.click("Fold", "label")
    browser.wait_text(LINES, r"^\[worker:0-76,78-4095\] step 2$")
    check_layouts(browser, "4096-logs")
    browser.click("Stacks")
    browser.wait_text("pre", "did not answer")
    check_layouts(browser, "4096-stacks")

    error = {"kind": "OWN", "message": "ValueError: bad", "excerpt": "Traceback\nValueError: bad"}
    failed = {"phase": "ENDED", "exit": {"code": 1, "error": error}}
    stopped = {"phase": "ENDED", "exit": {"code": 143, "signal": 15, "induced": True}}
    hosts.report(lambda rank: failed if rank == 2500 else stopped)
    browser.click("Overview")
    browser.wait_text(".verdict", "the job failed: worker:2500 on gpu312")
    browser.wait_text(".legend", "1 exit 1, at fault")
    check_layouts(browser, "4096-failed")

    # A click in the middle of what is drawn in the colour of a fault opens that task.
    x, y = browser.evaluate("""(() => {
        const canvas = document.querySelector(".map canvas");
        const { width, height } = canvas;
        const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
        const red = [];
        for (let at = 0; at < data.length / 4; ++at) if (data[4 * at] > 200) red.push(at);
        const mean = (of) => red.reduce((sum, at) => sum + of(at), 0) / red.length;
        const box = canvas.getBoundingClientRect();
        return [box.x + mean((at) => at % width), box.y + mean((at) => Math.floor(at / width))];
    })()""")
    for event in ("mousePressed", "mouseReleased"):
        browser.devtools(
            "Input.dispatchMouseEvent", type=event, x=x, y=y, button="left", clickCount=1
        )
    browser.wait_text("h2", "^worker:2500$")
    browser.wait_text("pre", "ValueError: bad")
    check_layouts(browser, "4096-task")

    # The report has the last lines even of a task that is neither odd nor among the first.
    server("report", "-o", tmp_path / "report.html")
    report = (tmp_path / "report.html").as_uri()
    browser.open(report)
    browser.wait_text(".legend", "4,095 stopped")
    check_layouts(browser, "4096-report")
    browser.click("Logs")
    browser.wait_text("main", "the last 4 lines of each task")
    check_layouts(browser, "4096-report-logs")
    browser.open(f"{report}#job=large&task=worker:77")
    wanted = ["[worker:77] step 1", "[worker:77] NCCL WARN slow link"]
    wait_until(lambda: browser.texts(LINES) == wanted, "the task's lines")
    check_layouts(browser, "4096-report-task")
