"""`muster exec`, on hosts that are only names: the remote shell is a local one."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from harness import wait_until
from harness.delays import SHORT_TIMEOUT, suspend, without_delay_notices

pytestmark = pytest.mark.names_hosts

# The host named "down" refuses, and the one named "mute" never answers.
REMOTE_SHELL = """\
#!/bin/sh
case $1 in
down) echo "cannot reach $1" >&2; exit 255 ;;
mute) exec sleep 600 ;;
esac
exec "$2"
"""


@pytest.fixture
def hosts(sandbox):
    """hosts("a,b") gives the start of a command line."""
    shell = sandbox.write("remote-shell", REMOTE_SHELL)
    return lambda names: ("exec", "--ssh-command", shell, "-H", names)


def test_it_runs_once_on_each_host_and_is_no_job(muster, hosts):
    script = "echo $MUSTER_HOST $MUSTER_HOST_INDEX ${RANK-no rank}; printf oops >&2"
    run = muster(*hosts("a:8,n[1-2],a"), "--", script)
    assert run.lines == ["[a] a 0 no rank", "[n1] n1 1 no rank", "[n2] n2 2 no rank"]
    *errors, summary = without_delay_notices(run.err).splitlines()
    assert sorted(errors) == ["[a] oops", "[n1] oops", "[n2] oops"]
    assert summary == "muster: exit 0 on 3 of 3 hosts"
    assert muster.jobs() == []


def test_several_words_stay_text(muster, hosts):
    words = ["$(touch x)", "a  b", "{rank}", "'", "%h", "*"]
    run = muster(*hosts("a"), "printf", "%s\n", *words)
    assert run.out.splitlines() == [f"[a] {word}" for word in words]


def test_it_carries_on_past_hosts_that_fail_or_are_down(muster, hosts):
    script = "case $MUSTER_HOST in n[23]) exit 3 ;; n4) kill -9 $$ ;; esac; echo fine"
    run = muster(*hosts("down,mute,n[1-4]"), "--login-timeout", SHORT_TIMEOUT, script, code=137)
    assert run.lines == ["[n1] fine"]
    summary = run.err[run.err.index("muster: exit 0 on 1 of 6 hosts\n") :].splitlines()[1:]
    assert [line.split(";")[0] for line in summary] == [
        "  exit 0: n1",
        "  exit 3: n[2-3]",
        "  not reached: down: cannot reach down",
        f"  not reached: mute: no answer within {SHORT_TIMEOUT}s",
        "  killed by SIGKILL: n4",
    ]


def test_a_mistyped_command_is_explained_once(muster, hosts):
    run = muster(*hosts("n[1-3]"), "pyton", "-V", code=127)
    assert "  exit 127: n[1-3]: cannot run 'pyton'" in run.err
    assert "no command to run" in muster(*hosts("a"), code=2).err
    assert "use -H HOSTS" in muster("exec", "-w", "a", "true", code=2).err


def test_equal_lines_are_folded(muster, hosts):
    run = muster(*hosts("n[1-4]"), "--fold", "echo same; echo $((MUSTER_HOST_INDEX / 3))")
    assert run.lines == ["[n4] 1", "[n[1-3]] 0", "[n[1-4]] same"]


def test_json_ends_with_each_host_s_exit_code(muster, hosts):
    run = muster(*hosts("a,down"), "--json", "echo hi; exit 7", code=125)
    line, *ends = map(json.loads, run.out.splitlines())
    assert (line["host"], line["text"]) == ("a", "hi")
    assert [(end["host"], end["exit_code"]) for end in ends] == [("a", 7), ("down", 125)]


def test_a_job_file_gives_all_its_hosts_and_its_surroundings(muster, sandbox, hosts):
    sandbox.write("sub/file", "")
    job = "{hosts: [a, b, c], n: 1, gpus: 1, cwd: sub, env: {A: 1}, init: export B=2, command: no}"
    run = muster(*hosts("")[:-2], "-f", sandbox.write("job.yaml", job), "echo $A $B *")
    assert run.lines == [f"[{host}] 1 2 file" for host in "abc"]
    sandbox.write("job.yaml", "hosts: [a]")
    assert muster(*hosts("")[:-2], "-f", "job.yaml", "A=1 printenv A").lines == ["[a] 1"]


def test_a_paused_reader_holds_the_command_back_and_loses_nothing(muster, sandbox, hosts):
    data = os.urandom(8 << 20)
    (sandbox.cwd / "data").write_bytes(data)
    run = muster.start(*hosts("a"), "--raw", "cat data; touch done", stdout=subprocess.PIPE)
    first = run.popen.stdout.read(1 << 20)
    assert not (sandbox.cwd / "done").exists()
    assert first + run.popen.stdout.read() == data
    run.popen.stdout.close()
    run.wait()


def test_a_time_out_stops_only_the_slow_hosts(muster, hosts):
    script = "[ $MUSTER_HOST = a ] || sleep 600"
    run = muster(*hosts("a,b"), "--timeout", SHORT_TIMEOUT, script, code=124)
    assert "  exit 0: a\n  timed out: b\n" in run.err


def test_a_time_out_also_ends_the_wait_for_a_frozen_host(muster, sandbox, hosts):
    run = muster.start(*hosts("a"), "--timeout", SHORT_TIMEOUT, "echo up; sleep 600")
    run.wait_for(r"\] up")
    (agent,) = (proc for proc in sandbox.processes() if proc.name == "muster-agent")
    suspend(agent.pid)
    run.wait_for("timed out: a: the host does not answer")
    with contextlib.suppress(ProcessLookupError):
        os.kill(agent.pid, signal.SIGCONT)
    run.wait(124)
    wait_until(lambda: not sandbox.processes())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_nothing_running(muster, sandbox, hosts, how):
    run = muster.start(*hosts("a,b"), "setsid sleep 600 & echo up; sleep 600")
    run.wait_for(r"\] up", count=2)
    run.signal(how)
    run.wait(-how if how == signal.SIGKILL else 128 + how)
    assert how == signal.SIGKILL or "  stopped: a,b\n" in run.err
    wait_until(lambda: not sandbox.processes())
    assert list((sandbox.root / "tmp").iterdir()) == []


def test_a_second_ctrl_c_kills_and_a_host_that_has_not_begun_never_does(muster, hosts):
    terminal = muster.terminal(*hosts("a,mute"), "trap '' INT; echo up; sleep 600")
    terminal.wait_for("up")
    terminal.type("\x03")
    terminal.wait_for("press Ctrl-C again")
    terminal.type("\x03")
    assert terminal.wait(130).screen()[-2:] == ["  not run: mute", "  stopped: a"]


def test_ctrl_c_works_while_stdout_is_blocked(muster, sandbox, hosts):
    run = muster.start(*hosts("a"), "yes", stdout=subprocess.PIPE)
    run.popen.stdout.read(1)
    run.signal(signal.SIGINT)
    run.wait(130)
    run.popen.stdout.close()
    wait_until(lambda: not sandbox.processes())


def test_the_commands_end_when_the_reader_of_stdout_does(muster, sandbox, hosts):
    run = muster.start(*hosts("a,b"), "yes", stdout=subprocess.PIPE)
    run.popen.stdout.read(1)
    run.popen.stdout.close()
    run.wait(128 + signal.SIGPIPE)
    wait_until(lambda: not sandbox.processes())
