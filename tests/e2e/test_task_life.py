"""Init, command and finalizer, and the ways in which a job ends."""

import signal

import pytest

from harness import wait_until
from harness.delays import SHORT_TIMEOUT

RECORD = 'echo "$MUSTER_RESULT $MUSTER_EXIT_CODE" >> "ended-$MUSTER_ROLE-$MUSTER_TASK_INDEX"'
IDLE = ("sh", "-c", "echo up; exec sleep 600")


def endings(directory):
    """What each run of the finalizer saw, by task."""
    return {path.name[6:]: path.read_text().splitlines() for path in directory.glob("ended-*")}


def test_a_parameter_server_is_stopped_when_the_workers_end(muster, sandbox, tmp_path):
    script = sandbox.write(
        "task",
        """
        #!/bin/sh
        [ $MUSTER_ROLE = ps ] && { "$MUSTER_BIN" broadcast ps "$MUSTER_TASK_PORT"; exec sleep 600; }
        [ "$1" = "--ps_hosts=127.0.0.1:$("$MUSTER_BIN" wait ps)" ] && echo "$2"
        """,
    )
    roles = ("--role", "ps=1", "--role", "worker=2", "--finalizer", RECORD)
    run = muster("run", *roles, "--", script, "--ps_hosts={ps_hosts}", "--task_index={task_index}")
    assert run.lines == ["[worker:0] --task_index=0", "[worker:1] --task_index=1"]
    done = ["succeeded 0"]
    assert endings(tmp_path) == {"ps-0": ["stopped 143"], "worker-0": done, "worker-1": done}


def test_ctrl_c_leaves_nothing_behind(muster, sandbox, tmp_path):
    # A shell's background job ignores SIGINT, and must not cost the whole grace.
    task = "sleep 600 & setsid sleep 600 & echo up; wait"
    options = ("--role", "ps=1", "-n", 1, "--grace", "10m", "--finalizer", RECORD)
    run = muster.terminal("run", *options, "--", "sh", "-c", task)
    run.wait_for(r"\] ?(\x1b\S* ?)?up", count=2)
    run.type("\x03")
    run.wait(130)
    assert endings(tmp_path) == {"ps-0": ["stopped 130"], "worker-0": ["stopped 130"]}
    assert not [proc for proc in sandbox.processes() if proc.name == "sleep"]
    assert not list((sandbox.root / "tmp").iterdir())


def test_a_worker_may_save_long_after_the_others(muster, tmp_path):
    task = "[ $RANK = 0 ] || exit 0; until [ -e saved ]; do sleep 0.05; done"
    run = muster.start("run", "-n", 2, "--grace", 0, "--finalizer", RECORD, "--", "sh", "-c", task)
    muster.wait_status(lambda s: s["tasks"] and s["tasks"][1]["state"]["phase"] == "ENDED")
    (tmp_path / "saved").touch()
    run.wait(0)
    assert endings(tmp_path)["worker-0"] == ["succeeded 0"]


def test_tasks_that_exit_0_on_sigterm_do_not_make_a_success(muster, tmp_path):
    task = "trap 'exit 0' TERM; echo up; while :; do sleep 0.1; done"
    run = muster.start("run", "--finalizer", RECORD, "--", "sh", "-c", task)
    run.wait_for(r"\] up")
    run.signal(signal.SIGTERM)
    run.wait(143)
    assert endings(tmp_path) == {"worker-0": ["stopped 0"]}


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (("--", "sh", "-c", "echo oh no >&2; exit 42"), 42, "oh no"),
        (("--", "sh", "-c", "kill -SEGV $$"), 139, "SIGSEGV"),
        (("--", "pyton"), 127, "activate its environment with --init"),
        (("--", "/etc/passwd"), 126, "Permission denied"),
        (("--", "echo hi"), 127, "use sh -c"),
        (("stray", "--", "true"), 127, "separate hosts by commas"),
        (("--init", "conda activate absent || exit 4", "true"), 4, "conda.sh"),
        (("--", "./crlf"), 127, "Windows line ends"),
        (("--", "crlf"), 127, "put ./ before it"),
        (("--", "train.py"), 127, "write 'python train.py'"),
        (("--", "./train.py"), 126, "write 'python ./train.py'"),
        (("--", "/"), 126, "a directory"),
        (
            ("--init", "true", "--init", "(exit 3)", "--init", "touch ran", "touch", "ran"),
            3,
            "exit 3",
        ),
        (("--init", "exit 0", "--init", "touch ran", "touch", "ran"), 125, "did not run"),
    ],
)
def test_the_finalizer_runs_once_after_any_failure(
    muster, sandbox, tmp_path, arguments, code, said
):
    (tmp_path / "crlf").write_bytes(b"#!/bin/sh\r\n")
    (tmp_path / "crlf").chmod(0o755)
    (tmp_path / "train.py").touch()
    run = muster("run", "--finalizer", f"{RECORD}; echo tidied >&2", *arguments, code=code)
    assert said in run.err
    assert endings(tmp_path) == {"worker-0": [f"failed {code}"]}
    assert not (tmp_path / "ran").exists()
    assert "tidied" not in muster.status()["verdict"]["culprits"][0]["state"]["exit"]["stderr_tail"]


def test_what_init_exports_reaches_command_and_finalizer(muster, sandbox):
    sandbox.write("venv/bin/tool", '#!/bin/sh\necho "$1 $LINES_OF_IT ${PWD##*/} ${GONE-gone}"')
    sandbox.write("venv/bin/activate", 'export PATH="$PWD/venv/bin:$PATH"')
    inits = ["source venv/bin/activate", "set -eux; A=a # note", "export LINES_OF_IT=$A$'\\n'b"]
    inits.append("unset GONE; cd venv; trap : EXIT")
    options = [word for init in inits for word in ("--init", init)]
    run = muster("run", *options, "--finalizer", "tool last", "tool", "main", env={"GONE": 1})
    assert run.tasks["worker:0"] == ["main a", "b venv gone", "last a", "b venv gone"]
    assert "muster_" not in run.err


def test_no_command_starts_unless_every_init_succeeds(muster, tmp_path):
    init = "[ $RANK = 0 ] && touch ready || { until [ -e ready ]; do sleep 0.05; done; exit 9; }"
    muster("run", "-n", 2, "--init", init, "--finalizer", RECORD, "touch", "ran", code=9)
    assert not (tmp_path / "ran").exists()
    assert endings(tmp_path) == {"worker-0": ["stopped 143"], "worker-1": ["failed 9"]}


def test_a_failed_finalizer_fails_a_success_but_hides_no_error(muster):
    assert (
        "no bucket"
        in muster("run", "--finalizer", "echo no bucket >&2; exit 5", "true", code=5).err
    )
    muster("run", "--finalizer", "exit 5", "sh", "-c", "exit 7", code=7)


def test_a_finalizer_is_killed_at_its_time_limit(muster):
    run = muster(
        "run", "--finalizer", "sleep 600", "--finalizer-timeout", "100ms", "true", code=125
    )
    assert "--finalizer-timeout" in run.err


def test_a_missing_directory_is_named_and_no_finalizer_runs_elsewhere(muster, tmp_path):
    gone = tmp_path / "gone"
    gone.mkdir()
    options = ("--cwd", gone, "--init", 'rmdir "$PWD"', "--finalizer", f"touch {tmp_path}/ran")
    assert f"'{gone}' on " in muster("run", *options, "true", code=127).err
    assert not (tmp_path / "ran").exists()


def test_torchs_error_file_is_in_the_verdict(muster):
    task = """echo '{"message": {"message": "KeyError: 7"}}' > $TORCHELASTIC_ERROR_FILE; exit 1"""
    assert "KeyError: 7" in muster("run", "sh", "-c", task, code=1).err


def test_the_launch_delay_spaces_the_commands(muster):
    muster("run", "-n", 3, "--launch-delay", "200ms", "sleep", "0.3")
    started = [task["state"]["running_s"] for task in muster.status()["tasks"]]
    assert started[1] >= 0.2
    assert started[2] >= 0.4


def test_a_join_that_is_told_to_stop_passes_it_on_and_a_second_signal_forces(server, tmp_path):
    task = "trap 'echo got $((n+=1))' INT USR1; echo up; while :; do sleep 0.05; done"
    join = server.join("j", "-n", 1, "--grace", "10m", "--finalizer", RECORD, "sh", "-c", task)
    join.wait_for(r"\] up")
    for count, number in enumerate((signal.SIGUSR1, signal.SIGINT), start=1):
        join.signal(number)
        join.wait_for(f"got {count}")
    join.signal(signal.SIGINT)
    join.wait(130)
    assert "got 3" not in join.out
    assert endings(tmp_path) == {"worker-0": ["stopped 137"]}
    assert (
        server.wait_status(lambda s: s["phase"] == "ENDED", "j")["verdict"]["result"] == "STOPPED"
    )


def test_tasks_stop_when_the_server_stays_away(server, tmp_path):
    options = ("--reconnect-window", SHORT_TIMEOUT, "--finalizer", RECORD)
    join = server.join("j", "-n", 1, *options, *IDLE)
    join.wait_for(r"\] up")
    server.kill()
    assert "no answer from the server" in join.wait(125).err
    assert endings(tmp_path) == {"worker-0": ["stopped 143"]}


def test_tasks_stop_in_time_while_their_agent_is_paused(server, tmp_path):
    options = ("--reconnect-window", SHORT_TIMEOUT, "--finalizer", RECORD)
    join = server.join("j", "-n", 1, *options, *IDLE)
    join.wait_for(r"\] up")
    join.signal(signal.SIGSTOP)
    wait_until(lambda: endings(tmp_path).get("worker-0") == ["stopped 143"], "the finalizer")
    join.signal(signal.SIGCONT)
    join.wait(125)


def test_sigterm_to_every_process_is_a_stop_and_no_failure(server, sandbox, tmp_path):
    join = server.join("j", "-n", 1, "--finalizer", RECORD, *IDLE)
    join.wait_for(r"\] up")
    (keeper,) = (proc for proc in sandbox.processes() if proc.parent == join.pid)
    (task,) = (proc for proc in sandbox.processes() if proc.parent == keeper.pid)
    keeper.kill(signal.SIGTERM)
    task.kill(signal.SIGTERM)
    join.wait(143)
    assert endings(tmp_path) == {"worker-0": ["stopped 143"]}


def test_under_slurm_a_finalizer_ignores_sigterm_before_its_shell_has_read_a_line(server):
    # A shell cannot undo the ignoring of a signal that it was started with.
    finalizer = "trap - TERM; kill -TERM $$; echo survived"
    join = server.join("j", "-n", 1, "--finalizer", finalizer, "true", env={"SLURM_JOB_ID": 1})
    assert join.wait().tasks == {"worker:0": ["survived"]}
