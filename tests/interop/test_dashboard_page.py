"""The dashboard's page and the report, in a real Chromium.

With MUSTER_SCREENSHOTS=DIRECTORY, each view is saved there: light, dark and narrow.
"""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import REPOSITORY, need_program, wait_until
from harness.dashboard import Dashboard, held_port
from harness.gpus import change_gpu, fake_gpus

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
def port():
    with held_port() as held:
        yield held


@pytest.fixture
def keys(browser):
    from selenium.webdriver import Keys

    return Keys


def check_layouts(browser, name):
    """Checks that the view fits a wide and a narrow window, and that it follows the scheme."""
    backgrounds = set()
    for scheme, width in (("dark", 1200), ("light", 400), ("light", 1200)):
        browser.set_screen(width, 900, scheme)
        fits = """document.documentElement.scrollWidth <= innerWidth &&
            [...document.querySelectorAll(".map canvas")].every(
                map => map.width == map.parentElement.clientWidth)"""
        browser.wait_true(fits, f"{name} to fit {width} pixels")
        # A job's log is open at its end, and that end is in the window.
        in_sight = """[...document.querySelectorAll("main > .log .block:last-of-type")].every(
            last => last.getBoundingClientRect().bottom <= innerHeight)"""
        browser.wait_true(in_sight, f"the end of {name}")
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        if directory := os.environ.get("MUSTER_SCREENSHOTS"):
            height = browser.evaluate("document.documentElement.scrollHeight")
            if not browser.texts("main > .log"):
                browser.set_screen(width, height, scheme)
            browser.driver.save_screenshot(str(Path(directory, f"{name}-{scheme}-{width}.png")))
    browser.set_screen(1200, 900)
    assert len(backgrounds) == 2


def read_stacks(browser, *patterns):
    """Reads the stacks until they have the patterns, and returns the number of readings.

    The page reads them once for each click, and on a busy machine an agent may answer too late.
    """
    readings = 1

    def probe():
        nonlocal readings
        browser.wait_text(".stacks p", "^(?!Reading)")
        text = "".join(browser.texts(".stacks pre"))
        if all(re.search(pattern, text) for pattern in patterns):
            return readings
        browser.click("Read again")
        readings += 1

    return wait_until(probe, f"stacks with {patterns}")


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
    stuck = "worker:2 +stuck for .* train.py:3 .*the others wait for this task"
    readings = read_stacks(browser, stuck, "worker:0-1,3 +waiting for")
    check_layouts(browser, "4-stacks")

    # The keyboard alone leads from the map to a task.
    browser.click("Overview")
    browser.wait_text(".readout", "4 tasks on 1 host")
    browser.type(keys.TAB * 3 + keys.ARROW_RIGHT * 2)
    browser.wait_text(".readout", "^worker:2 on .*: running, at fault")
    browser.type(keys.ENTER)
    readings += read_stacks(browser, "in next_batch")
    browser.wait_text(LINES, r"^\[worker:2\] rank 2 is ready")
    assert not any("worker:1" in line for line in browser.texts(LINES))
    check_layouts(browser, "4-task")
    # The stacks were read only when asked for, however often the page has been drawn.
    dashboard.wait_metrics({'call_duration_seconds_count{method="GetStacks"}': readings})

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
    browser.wait_true("location.hash.includes('grep=')", "the search")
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
        # The view before this one has the same markup, and must not answer for it.
        browser.open("about:blank")
        browser.open(place)
        if selector == ".stacks pre" and place.startswith("http"):
            read_stacks(browser, "client.wait")
        wait_until(lambda: any(MARKUP + escape in text for text in browser.texts(selector)), place)
        assert browser.texts("#page img, #page b, #page script") == []
        assert browser.evaluate("window.hacked") is None
        return browser.evaluate("[...document.links].map(link => link.getAttribute('href'))")

    def check_views(page):
        links = check(f"{page}#job=j", "dd", r"\x1b[31m")
        assert [link for link in links if link[0] != "#"] == [
            "https://a.test/?a=<b>",
            "HTTP://b.test",
        ]
        check(f"{page}#job=j&view=logs", LINES, r"\x1b[31m\x1b]8;;https://e.test\x07")
        check(f"{page}#job=j&view=stacks", ".stacks pre")
        check(f"{page}#job=j&task=worker:0", ".stacks pre")

    def report_with_stacks():
        html = muster("report", "-o", "-").out
        return "client.wait" in html and (sandbox.cwd / "live.html").write_text(html)

    check_views(dashboard.url)
    wait_until(report_with_stacks)
    check_views((sandbox.cwd / "live.html").as_uri())
    muster("broadcast", "go")
    run.wait(1)
    check(f"{dashboard.url}#job=j", ".verdict pre")
    check(f"{dashboard.url}#job={MARKUP.replace('&', '%26')}", ".problem")


def test_the_page_says_when_it_has_lost_a_server_and_recovers(server, browser, port):
    job = server.join("j", "-n", 1, "--", "sh", "-c", "echo up; muster wait go; echo on; sleep 600")
    job.wait_for(r"\] up")
    dashboard = Dashboard(server, "--token-file", "token", "--port", port)
    browser.open(f"{dashboard.url}#job=j&view=logs")
    browser.wait_text(LINES, "up")

    server.kill()
    browser.wait_text(".lost", f"Lost the server: .*{server.address}")
    assert browser.texts(LINES) == ["[worker:0] up"]
    server.up()
    wait_until(lambda: not browser.texts(".lost"), "the page to find the server again")

    dashboard.process.signal(signal.SIGTERM)
    dashboard.process.wait(0)
    browser.wait_text(".lost", "the dashboard does not answer")
    Dashboard(server, "--token-file", "token", "--port", port)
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
    assert "[worker:0] later" not in browser.texts(LINES)
    browser.click("To the end")
    browser.wait_text(".log .block:last-child", "later$")

    browser.open(f"{dashboard.url}#job=j&view=logs&from=start")
    browser.wait_text(".log-status", "The page holds no more")
    assert browser.texts(LINES)[:2] == ["[worker:0] up", "[worker:0] 1"]


def test_only_the_user_pauses_a_log_that_grows_and_is_trimmed(muster, browser, keys):
    script = "echo up; muster wait go; while seq 300; do sleep 0.2; done"
    muster.start("run", "--name", "j", "-n", 1, "sh", "-c", script).wait_for("up")
    browser.open(f"{Dashboard(muster).url}#job=j&view=logs&tail=10000")
    browser.wait_text(LINES, "up")
    muster("broadcast", "go")
    browser.wait_true("!document.querySelector('.log').textContent.includes('up')", "a trim")
    for _ in range(3):
        browser.wait_text(".log-status", "Following")
        browser.click("", ".log")
        browser.type(keys.PAGE_UP)
        browser.wait_text(".log-status", "Paused")
        browser.click("To the end")


def test_the_odd_ones_stand_out_among_4096_tasks(muster, sandbox, stubs, browser, tmp_path):
    server = muster.serve("--insecure")
    agents = REPOSITORY / "tests/programs/imaginary_hosts.py"
    hosts = sandbox.start("python3", "-B", agents, server.address, env={"PYTHONPATH": stubs})
    hosts.wait_for("printed")
    dashboard = Dashboard(server)
    browser.open(dashboard.url)
    browser.wait_text("tbody tr", r"large.*gpu\[000-511\]4,096")
    # This job has no record, so only its list of hosts can match.
    dashboard.wait_matches("gpu312", 1)
    dashboard.wait_matches("gpu512", 0)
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

    server("signal", "large", "USR1")
    browser.click("Overview")
    browser.wait_text(".verdict", "worker:2500 on gpu312 is stuck at train.py:49")
    browser.wait_text(".legend", "4,095 running, no progress")
    check_layouts(browser, "4096-hang")
    browser.click("Stacks")
    read_stacks(browser, "worker:2500 +stuck for", "worker:0-2499,2501-4095 +waiting for")
    check_layouts(browser, "4096-stacks")

    server("signal", "large", "USR2")
    browser.click("Overview")
    browser.wait_text(".verdict", "the job failed: worker:2500 on gpu312")
    browser.wait_text(".legend", "1 with exit 1, at fault")
    browser.wait_text(".legend", "4,095 stopped")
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
    # The log of a live job is folded as it comes, so only now is the result always the same.
    browser.open(f"{dashboard.url}#job=large&view=logs&fold=true")
    browser.wait_text(LINES, r"^\[worker:0-76,78-4095\] step 2$")
    check_layouts(browser, "4096-logs")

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
