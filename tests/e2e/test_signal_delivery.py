"""Which of a task's processes get a signal, and in which order."""

import signal
from pathlib import Path

import pytest

from harness import wait_until

# Prints each signal that it gets. After one that stops it, it waits for the file `finish`, and
# then says whether its child, which any of the signals would kill, is still there.
TRAINER = """
    import os, signal, subprocess, time

    stops = []

    def note(number, _):
        print("got", signal.Signals(number).name)
        if number != signal.SIGUSR1:
            stops.append(number)

    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, note)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, note)
    child = subprocess.Popen(["sleep", "600"])
    os.write(1, b"ready\\n")  # One write, since another program may share the pipe.
    while not (stops and os.path.exists("finish")):
        time.sleep(0.01)
    print("saved" if child.poll() is None else "lost its child")
"""
SAVED = ["ready", "got SIGTERM", "saved"]
FORWARDING = "trap 'kill -{0} $pid' {1}; python3 trainer.py & pid=$!; until wait $pid; do :; done"


@pytest.fixture
def train(muster, sandbox):
    sandbox.write("trainer.py", TRAINER)

    def start(script, *options, shell="bash"):
        sandbox.write("run.sh", script)
        job = muster.start("run", "--grace", "10m", *options, "--", shell, "run.sh")
        job.wait_for(r"\] ready")
        return job

    return start


def finish(job, tmp_path, number=signal.SIGTERM):
    job.signal(number)
    job.wait_for("got SIG(TERM|INT)")
    (tmp_path / "finish").touch()
    return job.wait(128 + number).tasks["worker:0"]


@pytest.mark.parametrize(
    "script",
    [
        "exec python3 trainer.py",
        "python3 trainer.py; echo next",
        "while :; do python3 trainer.py; done",
        "python3 trainer.py 2>&1 | tee log | cat",
        "python3 trainer.py | while read -r line; do echo $line; done",
        "yes | python3 trainer.py",
        "sleep 600 & python3 trainer.py & wait",
        "(sh -c 'python3 trainer.py; echo next'; echo next); echo next",
        "timeout 600 python3 trainer.py; echo next",
        "flock lock python3 trainer.py; echo next",
        'exec python3 -c \'import os; os.system("python3 trainer.py"); print("next")\'',
    ],
)
@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_the_trainer_alone_gets_the_stop_and_no_next_command_runs(train, tmp_path, shell, script):
    assert finish(train(script, shell=shell), tmp_path) == SAVED


@pytest.mark.parametrize("pipeline", ["python3 trainer.py", "yes | python3 trainer.py | cat"])
def test_ctrl_c_spares_a_filter_in_python(train, tmp_path, pipeline):
    job = train(pipeline + " | python3 -c 'import sys; sys.stdout.writelines(sys.stdin)'")
    assert finish(job, tmp_path, signal.SIGINT) == ["ready", "got SIGINT", "saved"]


def test_a_trainer_that_reads_a_pipe_is_not_taken_for_a_filter(train, sandbox, tmp_path):
    monitor = """
        import os, signal
        signal.signal(signal.SIGTERM, lambda *_: exit())
        os.write(1, b"up\\n")
        signal.pause()
    """
    sandbox.write("monitor.py", monitor)
    job = train("python3 monitor.py & yes | python3 trainer.py")
    job.wait_for(r"\] up")
    assert [line for line in finish(job, tmp_path) if line != "up"] == SAVED


def test_a_trap_keeps_bash_from_going_on_after_ctrl_c(train, tmp_path):
    job = train("trap exit INT; python3 trainer.py; echo next")
    assert finish(job, tmp_path, signal.SIGINT) == ["ready", "got SIGINT", "saved"]


def test_ctrl_c_reaches_a_background_job_as_sigterm(train, tmp_path):
    assert finish(train("python3 trainer.py & wait"), tmp_path, signal.SIGINT) == SAVED


@pytest.mark.parametrize("trap", ["EXIT", "TERM"])
@pytest.mark.parametrize("rest", ["", "& wait"], ids=["foreground", "background"])
def test_a_scripts_trap_runs_whole_after_the_trainer_has_saved(train, tmp_path, trap, rest):
    job = train(f"trap 'sleep 0.2 && echo tidied' {trap}; python3 trainer.py {rest}")
    assert finish(job, tmp_path) == [*SAVED, "tidied"]


def test_a_script_that_forwards_signals_does_not_double_them(train, tmp_path):
    job = train("trap 'kill $pid; exit' TERM; " + FORWARDING.format("USR1", "USR1"))
    job.signal(signal.SIGUSR1)
    job.wait_for("got SIGUSR1")
    assert finish(job, tmp_path) == ["ready", "got SIGUSR1", "got SIGTERM", "saved"]


def test_a_trap_may_translate_the_stop_for_a_program_that_does_not_handle_it(train, sandbox):
    program = "import signal; signal.signal(10, lambda *_: exit(print('saved'))); print('ready')"
    sandbox.write("trainer.py", program + "\nwhile True: signal.pause()")
    job = train(FORWARDING.format("USR1", "TERM"))
    job.signal(signal.SIGTERM)
    assert job.wait(143).tasks["worker:0"] == ["ready", "saved"]


@pytest.mark.parametrize(
    "script", ["python3 trainer.py | tee log", "trap : EXIT; python3 trainer.py"]
)
def test_a_relayed_signal_kills_no_wrapper_or_child(train, muster, tmp_path, script):
    job = train(script)
    muster("signal", muster.status()["id"], "USR1")
    job.wait_for("got SIGUSR1")
    assert finish(job, tmp_path) == ["ready", "got SIGUSR1", "got SIGTERM", "saved"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_trainers_that_a_script_spawns_get_the_stop(train, sandbox, tmp_path, number):
    spawner = """
        import multiprocessing, runpy

        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            context.Process(target=runpy.run_path, args=["trainer.py"]).start()
    """
    # The resource tracker is held at its start, where it blocks the signals that it will ignore.
    slow_tracker = """
        import os, sys, time

        while "resource_tracker" in sys.orig_argv[-1] and not os.path.exists("finish"):
            time.sleep(0.01)
    """
    sandbox.write("spawner.py", spawner)
    sandbox.write("sitecustomize.py", slow_tracker)
    lines = finish(train("PYTHONPATH=. exec python3 spawner.py"), tmp_path, number)
    assert lines == ["ready", f"got {number.name}", "saved"]


def test_the_group_scope_reaches_the_children(train, sandbox, tmp_path):
    job = train("exec python3 trainer.py", "--signal-scope", "group")
    (child,) = wait_until(lambda: [proc for proc in sandbox.processes() if proc.name == "sleep"])
    job.signal(signal.SIGTERM)
    wait_until(lambda: "State:\tZ" in Path(f"/proc/{child.pid}/status").read_text(), "its death")
    (tmp_path / "finish").touch()
    assert job.wait(143).tasks["worker:0"] == ["ready", "got SIGTERM", "lost its child"]


def test_paused_shells_are_killed_when_the_grace_ends(train, sandbox):
    job = train("python3 trainer.py | tee log", "--grace", "200ms")
    job.signal(signal.SIGTERM)
    job.wait(143)
    assert not sandbox.processes()


def test_a_second_sigterm_to_a_join_does_not_cut_the_grace_short(server, sandbox, tmp_path):
    sandbox.write("trainer.py", TRAINER)
    command = ("-n", 1, "--grace", "10m", "python3", "trainer.py")
    join = server.join("j", *command, env={"MUSTER_DEBUG": 1})
    join.wait_for(r"\] ready")
    join.signal(signal.SIGTERM)
    join.wait_for("got SIGTERM")
    # One that comes at once is taken for the same request.
    wait_until(lambda: join.signal(signal.SIGTERM) or join.err.count("decided to stop with") > 1)
    (tmp_path / "finish").touch()
    assert join.wait(143).tasks["worker:0"] == SAVED
