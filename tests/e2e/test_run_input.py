"""Which task reads the stdin of `muster run`, and how that goes on a terminal."""

import hashlib
import random
import subprocess

from harness import wait_until


def test_rank_0_reads_stdin_and_the_others_nothing(muster):
    job = muster("run", "-n", 3, "sh", "-c", 'echo "<$(cat)>"', input="hello")
    assert job.lines == ["[worker:0] <hello>", "[worker:1] <>", "[worker:2] <>"]


def test_stdin_goes_to_the_chosen_task(muster):
    job = muster("run", "-n", 3, "--stdin", "worker:2", "cat", input="hello\n")
    assert job.lines == ["[worker:2] hello"]


def test_large_binary_input_arrives_intact(muster):
    data = random.Random(1).randbytes(5_000_000)
    assert hashlib.sha256(data).hexdigest() in muster("run", "sha256sum", input=data).out


def test_a_null_stdin_reaches_no_task_as_a_pipe(muster):
    assert muster("run", "readlink", "/proc/self/fd/0").lines == ["[worker:0] /dev/null"]


def test_run_ends_though_its_stdin_stays_open(muster):
    assert muster("run", "echo", "hi", stdin=subprocess.PIPE).lines == ["[worker:0] hi"]


def test_endless_input_that_is_not_read_holds_nothing_up(sandbox):
    assert sandbox.run("sh", "-c", "yes | muster run head -1").lines == ["[worker:0] y"]


def test_a_breakpoint_in_rank_0_works_on_a_terminal(muster, sandbox):
    sandbox.write(
        "stop.py", "import os\nx = 6\nif os.environ['RANK'] == '0':\n  breakpoint()\nx = 0\n"
    )
    terminal = muster.terminal("run", "-n", 2, "python3", "stop.py")
    terminal.wait_for(r"\(Pdb\)")
    terminal.type("p x * 111111\n")
    terminal.wait_for("666666")
    terminal.type("c\n")
    terminal.wait(0)


def test_ctrl_d_ends_the_input(muster):
    terminal = muster.terminal("run", "wc", "-l")
    terminal.type("a\nb\n\x04")
    assert "[worker:0] 2" in terminal.wait(0).screen()


def test_a_background_job_is_not_stopped_and_reads_once_in_the_foreground(sandbox, tmp_path):
    sandbox.write(
        "task",
        """
        #!/bin/sh
        until [ -e go ]; do sleep 0.02; done
        echo still-running
        read -r line; echo "got $line"
    """,
    )
    shell = sandbox.terminal("bash", "--norc", "-i")
    shell.type("muster run ./task &\n")
    wait_until(lambda: any("./task" in p.argv[1:2] for p in sandbox.processes()))
    shell.type("touch go\n")
    shell.wait_for("still-running")
    shell.type("jobs\n")
    shell.wait_for(r"Running +muster run")
    shell.type("fg; exit\n")
    shell.wait_for(r"(?:^|\r)muster run \./task\r")
    shell.type("typed\n")
    shell.wait_for("got typed")
    shell.wait(0)
