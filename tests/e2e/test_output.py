"""How tasks' output reads, in a pipe and on a real terminal."""

import re
import subprocess

import pytest

from harness import wait_until

# Holds a task until the test creates the file.
AWAIT = "until [ -e {} ]; do sleep 0.05; done".format


def await_screen(terminal, rows):
    wait_until(lambda: [r for r in terminal.screen() if r.startswith("[")] == rows, f"{rows}")


def test_odd_bytes_and_a_last_line_without_newline_are_shown(muster):
    run = muster("run", "-n", 1, "printf", r"\377\000\ndos\r\nlast")
    assert run.stdout == b"[worker:0] \377\0\n[worker:0] dos\n[worker:0] last\n"
    assert muster("logs", "--raw").stdout == b"\377\0\ndos\r\nlast"


def test_lines_written_in_pieces_stay_whole(muster):
    script = "printf a$RANK; muster barrier 1; printf b; muster barrier 2; echo c"
    run = muster("run", "-n", 4, "sh", "-c", script)
    # A piece that is shown early, because it was the only one waiting, is repeated.
    assert {f"[worker:{rank}] a{rank}bc" for rank in range(4)} <= set(run.lines)
    assert muster("logs").lines == [f"[worker:{rank}] a{rank}bc" for rank in range(4)]


def test_no_line_breaks_in_a_flood_on_both_streams(muster, tmp_path):
    script = 'yes "out $RANK" | head -n 200000 & yes "err $RANK" | head -n 200000 >&2; wait'
    with open(tmp_path / "out", "wb") as out:
        muster("run", "-n", 4, "sh", "-c", script, stdout=out, stderr=subprocess.STDOUT)
    lines = [line for line in (tmp_path / "out").read_text().splitlines() if line[:7] != "muster:"]
    assert len(lines) == 8 * 200000
    assert set(lines) == {f"[worker:{r}] {name} {r}" for r in range(4) for name in ("out", "err")}


def test_python_output_is_not_held_back(muster, tmp_path):
    program = "import os, time\nprint('early')\nwhile not os.path.exists('go'): time.sleep(0.05)"
    job = muster.start("run", "-n", 1, "python3", "-c", program)
    job.wait_for("early")
    (tmp_path / "go").touch()
    job.wait()


def test_in_a_pipe_a_prompt_shows_and_a_bar_is_thinned(muster, tmp_path):
    script = f"printf 'Name? '; {AWAIT('go')}; echo ann; seq 0 1000 | sed 's/$/%/' | tr '\\n' '\\r'"
    job = muster.start("run", "-n", 1, "sh", "-c", script)
    job.wait_for(r"\[worker:0\] Name\? ")
    (tmp_path / "go").touch()
    assert job.wait().out == "[worker:0] Name? ann\n[worker:0] 0%\n[worker:0] 1000%\n"


def test_on_a_terminal_each_bar_redraws_in_its_own_row(muster, tmp_path):
    script = f"""printf '\\r10%% of %0200d' 0 >&2; {AWAIT("one")}
        [ $RANK = 0 ] && echo saved; printf '\\r50%%' >&2; {AWAIT("two")}
        printf '\\r100%%\\n' >&2"""
    terminal = muster.terminal("run", "-n", 2, "sh", "-c", script, columns=40)
    await_screen(terminal, [f"[worker:{rank}] 10% of {'0' * 22}" for rank in range(2)])
    (tmp_path / "one").touch()
    await_screen(terminal, ["[worker:0] saved", "[worker:0] 50%", "[worker:1] 50%"])
    (tmp_path / "two").touch()
    rows = [row for row in terminal.wait().screen() if row.startswith("[")]
    assert sorted(rows) == ["[worker:0] 100%", "[worker:0] saved", "[worker:1] 100%"]


def test_in_the_background_of_a_terminal_a_bar_still_shows(sandbox, tmp_path):
    script = f"printf '\\r10%%'; {AWAIT('go')}"
    terminal = sandbox.terminal("bash", "-mc", 'muster run -n 1 sh -c "$0" & wait', script)
    await_screen(terminal, ["[worker:0] 10%"])
    assert "\x1b[?7l" not in terminal.out
    (tmp_path / "go").touch()
    terminal.wait()


@pytest.mark.parametrize("command", ["run", "join --job j"])
def test_in_the_background_output_heeds_stty_tostop(server, sandbox, command):
    shell = sandbox.terminal("bash", "--norc", "-i", env=server.env)
    shell.type(f"set -b; stty tostop; muster {command} -n 1 sh -c 'echo up$RANK' </dev/null &\n")
    shell.wait_for("Stopped")
    assert "up0" not in shell.out
    shell.type("fg; exit\n")
    shell.wait(0).wait_for("up0")


def test_on_a_terminal_a_debugger_reads_as_it_does_alone(muster):
    terminal = muster.terminal(
        "run", "-n", 1, "python3", "-c", "x = 42\nbreakpoint()\nprint('end')"
    )
    wait_until(lambda: terminal.screen()[-1:] == ["[worker:0] (Pdb)"], "the prompt")
    terminal.type("p x\n")
    dialogue = ["[worker:0] (Pdb) p x", "[worker:0] 42", "[worker:0] (Pdb)"]
    wait_until(lambda: terminal.screen()[-3:] == dialogue, "the answer")
    terminal.type("c\n")
    assert "[worker:0] end" in terminal.wait().screen()


def test_prefixes_are_coloured_only_on_a_terminal_that_wants_it(muster):
    assert muster("run", "-n", 1, "echo", "hi").out == "[worker:0] hi\n"
    assert re.fullmatch(
        r"\x1b\[\d+m\[worker:0\]\x1b\[0m hi\r\n", muster.terminal("logs").wait().out
    )
    for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
        assert muster.terminal("logs", env=env).wait().out == "[worker:0] hi\r\n"


def test_floods_among_many_quiet_tasks_arrive_whole(muster):
    task = 'muster barrier up; [ "$RANK" -ge 2 ] || seq 1000000; muster barrier done'
    printed = muster("run", "-n", 64, "sh", "-c", task).tasks
    numbers = [str(number) for number in range(1, 1_000_001)]
    assert sorted(printed) == ["worker:0", "worker:1"]
    assert all(lines == numbers for lines in printed.values())


@pytest.mark.names_hosts
def test_the_prefix_may_name_the_host(muster):
    hosts = ("--ssh-command", "sh -c 'exec /bin/sh'", "-H", "n1:2,n2")
    run = muster("run", *hosts, "--prefix", "host", "echo", "hi")
    assert run.lines == ["[n1] hi", "[n1] hi", "[n2] hi"]
    assert muster("logs", "--prefix", "both", "--task", "worker:2").out == "[n2 worker:2] hi\n"
    assert muster("logs", "--prefix", "both", "--fold").out == "[n[1-2] worker:0-2] hi\n"
    assert "task, host, both" in muster("logs", "--prefix", "rank", code=2).err
    assert muster("complete", "--", "logs", "--prefix", "h").out == "host\n"
