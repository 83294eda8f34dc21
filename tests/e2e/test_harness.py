"""The harness must notice what other tests rely on it to notice."""

import pytest

from harness import wait_until


def test_a_detached_descendant_is_found_and_killed(sandbox):
    sandbox.run("sh", "-c", "setsid sleep 99 >/dev/null 2>&1 &")
    wait_until(lambda: [proc.argv for proc in sandbox.processes()] == [("sleep", "99")])
    sandbox.close()
    assert sandbox.processes() == []


def test_musters_renamed_processes_are_found_too(muster, sandbox):
    muster.start("run", "-n", 1, "sh", "-c", "echo up; exec sleep 99").wait_for(r"\] up")
    names = {"muster", "task-keeper", "sleep"}
    wait_until(lambda: {proc.name for proc in sandbox.processes()} >= names, f"{names}")


def test_a_wrong_exit_status_fails_with_the_output(sandbox):
    with pytest.raises(AssertionError, match=r"(?s)exit status 3.*oops"):
        sandbox.run("sh", "-c", "tr a o >&2; exit 3", input="aaps")


def test_waiting_for_a_line_that_cannot_come_fails(sandbox):
    with pytest.raises(AssertionError, match="1 of 2 times"):
        sandbox.start("echo", "once").wait_for("once", count=2)


def test_a_terminal_shows_redrawn_lines_and_delivers_ctrl_c(sandbox):
    terminal = sandbox.terminal("sh", "-c", r"printf 'one\rtwo\n'; exec sleep 99")
    terminal.wait_for("two")
    assert terminal.screen() == ["two"]
    terminal.type("\x03")
    terminal.wait(-2)
