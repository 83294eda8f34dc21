"""status, jobs, stop, signal and rm."""

import json
import re

from harness import wait_until

IDLE = "echo up; while :; do sleep 0.1; done"


def start(muster, name, script=IDLE, tasks=2, *options):
    launcher = muster.start("run", "--name", name, "-n", tasks, *options, "sh", "-c", script)
    launcher.wait_for("up$", count=tasks)
    return launcher


def test_status_of_a_running_job(muster):
    start(muster, "j", f"muster broadcast url/board http://example.test:6006; {IDLE}")
    status = muster.wait_status(lambda s: all(t["state"]["pid"] for t in s["tasks"]))
    text = muster("status").out
    assert text.startswith(f"job j ({status['id']}): running")
    assert "url board: http://example.test:6006" in text
    for task in status["tasks"]:
        name, pid = f"worker:{task['task']['index']}", task["state"]["pid"]
        assert re.search(rf"^{name} +\S+ +{task['address']} +{pid} +running", text, re.M)
    assert "worker:0" not in muster("status", "--task", "worker:1").out
    muster("stop")


def test_status_gives_a_sidecars_address(muster):
    start(muster, "j", IDLE, 1, "--role", "tensorboard=1")
    wait_until(lambda: re.search(r"sidecar tensorboard:0: \S+:\d+", muster("status").out))
    muster("stop")


def test_status_singles_out_a_silent_task(muster):
    start(muster, "j", 'echo up; while sleep 0.2; do test "$RANK" = 2 || echo step; done', 4)
    wait_until(lambda: re.findall(r"^(\S+) .*silent", muster("status").out, re.M) == ["worker:2"])
    muster("stop")


def test_status_of_an_ended_job_repeats_the_verdict(muster):
    script = 'test "$RANK" = 1 || exec sleep 600; echo broken >&2; exit 7'
    launcher = muster("run", "-n", 2, "sh", "-c", script, code=7)
    verdict = launcher.err[launcher.err.index("the job failed") :]
    assert "| broken" in verdict
    assert muster("status").out.endswith(verdict)
    more = re.search(r"more: muster (.*)", verdict)[1]
    assert "broken" in muster(*more.split()).err


def test_watch_redraws_in_place_and_ends_with_the_job(muster):
    start(muster, "j", "echo up; muster wait go; exit 3", 1)
    terminal = muster.terminal("status", "--watch", "--interval", "50ms")
    terminal.wait_for("job j", count=3)
    muster("broadcast", "go")
    screen = terminal.wait().screen()
    assert sum(row.startswith("job j") for row in screen) == 1
    assert "failed with status 3" in screen[0]


def test_watch_as_json_is_one_line_an_update(muster):
    start(muster, "j", "echo up; muster wait go", 1)
    watcher = muster.start("status", "--watch", "--json", "--interval", "50ms")
    watcher.wait_for("RUNNING")
    muster("broadcast", "go")
    updates = [json.loads(line) for line in watcher.wait().out.splitlines()]
    assert updates[-1]["verdict"]["result"] == "SUCCEEDED"


def test_timeline_and_devices_have_a_row_for_the_host(muster):
    muster("run", "-n", 2, "--init", "sleep 0.2", "true")
    host = re.escape(muster.status()["hosts"][0]["name"])
    assert re.search(rf"^{host} .* [L.]*i+[.#f]*$", muster("status", "--timeline").out, re.M)
    assert re.search(rf"^{host} +0-1 +worker:0-1$", muster("status", "--devices").out, re.M)


def test_jobs_lists_running_and_ended_jobs(muster):
    assert "no jobs" in muster("jobs").err
    muster("run", "--name", "bad", "-n", 1, "false", code=1)
    start(muster, "live")
    rows = [line.split()[:3] for line in muster("jobs").out.splitlines()[1:]]
    assert [row[1:] for row in rows] == [["bad", "failed"], ["live", "running"]]
    assert muster("jobs", "--live", "-q").lines == [rows[1][0]]
    assert [job["id"] for job in json.loads(muster("jobs", "--json").out)["jobs"]] == [
        row[0] for row in rows
    ]
    muster("stop", "live")


def test_stop_returns_only_after_the_finalizers(muster, tmp_path):
    launcher = start(muster, "j", IDLE, 2, "--finalizer", "sleep 0.3; touch done$RANK")
    muster("stop", "j")
    assert (tmp_path / "done0").exists() and (tmp_path / "done1").exists()
    assert "muster stop" in launcher.wait(143).err
    assert "already ended" in muster("stop", "j").err


def test_force_ends_tasks_that_ignore_the_signal(muster):
    launcher = start(muster, "j", f"trap 'echo ignored' TERM; {IDLE}", 1, "--grace", "1h")
    muster("stop", "--no-wait")
    launcher.wait_for("ignored")
    muster("stop", "--force")
    launcher.wait(143)


def test_an_unset_variable_does_not_mean_the_latest_job(muster):
    start(muster, "j")
    muster("stop", "", code=2)
    muster("signal", "", "KILL", code=2)
    assert "stopping job j" in muster("stop").err


def test_a_task_can_stop_its_own_job(muster):
    muster("run", "-n", 1, "sh", "-c", "trap '' TERM; muster stop", code=143)


def test_signal_reaches_only_the_tasks_named(muster):
    launcher = start(muster, "j", f"trap 'echo one' USR1; trap 'echo two' USR2; {IDLE}")
    muster("signal", "--task", "worker:1", "j", "usr1")
    launcher.wait_for("one$")
    muster("signal", "j", "SIGUSR2")
    launcher.wait_for("two$", count=2)
    assert launcher.tasks == {"worker:0": ["up", "two"], "worker:1": ["up", "one", "two"]}
    muster("stop")


def test_rm_deletes_only_ended_jobs(muster):
    for name in ("a", "b"):
        muster("run", "--name", name, "-n", 1, "true")
    start(muster, "live")
    first, second, live = muster("jobs", "-q").out.split()
    result = muster("rm", "live", "", "a", code=125)
    assert result.lines == [first] and result.err.count("\n") == 2
    assert muster("rm", "--older-than", "1d").out == ""
    assert muster("rm", "--older-than", "0").lines == [second]
    assert muster("jobs", "-q").lines == [live]
    muster("stop")


def test_the_same_commands_work_through_a_ticket(server):
    agent = server.join("j", "-n", 1, "sh", "-c", IDLE)
    agent.wait_for("up$")
    assert "1 task on 1 host" in server("status", "j").out
    server("stop", "j")
    agent.wait(143)
    assert len(server("rm", "--older-than", "0").lines) == 1
    assert server("jobs", "-q").out == ""


def test_a_follower_with_a_ticket_does_not_wait_for_an_embedded_server(muster, sandbox):
    job = muster.start("run", "--name", "j", "sh", "-c", IDLE)
    job.wait_for(r"\] up")
    muster("ticket", "--job", "j", "-o", "t")
    follower = muster.start("logs", "-f", "--ticket", "t")
    follower.wait_for(r"\] up")
    next(proc for proc in sandbox.processes() if proc.name == "muster-run").kill(9)
    assert "cannot reach the server" in follower.wait(125).err
    job.wait(125)
