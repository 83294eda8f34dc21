"""Small things that must not spoil a terminal, a disk or a job's result."""

import pytest


@pytest.mark.parametrize("command", [("run", "true"), ("status",), ("jobs",), ("logs",)])
@pytest.mark.parametrize("option", ["--ticket", "--state-dir"])
def test_escape_bytes_in_a_path_are_shown_as_text(muster, command, option):
    failed = muster(command[0], option, "/dev/null/\x1b[2J\x07\u202e", *command[1:], code=None)
    assert r"/\x1b[2J\x07\xe2\x80\xae" in failed.err
    assert not set(failed.err) & set("\x1b\x07\u202e")


def test_escape_bytes_in_a_hint_are_shown_as_text(muster):
    run = muster("run", "--state-dir", "a\x1b[2J", "false", code=1)
    assert r"--state-dir 'a\x1b[2J'" in run.err


@pytest.mark.parametrize("control", ["\u202e", "\u202a", "\u2066", "\u2069"])
def test_a_url_cannot_reverse_its_own_text(muster, control):
    muster("run", "muster", "broadcast", "url/board", f"http://\u05d0.test/{control}gpj.exe")
    escaped = "".join(f"\\x{byte:x}" for byte in control.encode())
    assert f"http://\u05d0.test/{escaped}gpj.exe" in muster("status").out


@pytest.mark.parametrize("finalizer", ["true", "until [ -e ps.ended ]; do sleep 0.05; done"])
def test_a_service_that_fails_once_the_workers_have_succeeded_fails_nothing(muster, finalizer):
    task = """
        if [ $MUSTER_ROLE = worker ]; then echo $$ >pid.tmp; mv pid.tmp pid; exit; fi
        trap '' TERM
        until [ -e pid ] && ! kill -0 "$(cat pid)" 2>/dev/null; do sleep 0.01; done
        exit 1
    """
    ending = f"[ $MUSTER_ROLE = ps ] && touch ps.ended; {finalizer}"
    muster("run", "--role", "ps=1", "--role", "worker=1", "--finalizer", ending, "sh", "-c", task)
