"""A thread that serves signals, a lease or deadlines never touches a directory that may hang.

strace records every call on a path or a descriptor. The threads in question are the server's
`server-loop`, and each process's main thread while it blocks SIGTERM, and so has to serve it.
"""

import re
import signal

import pytest

from harness import need_program

CALLS = "%file,%desc,%network,%process,rt_sigprocmask,prctl"
# A keeper's children do the work on files, and `--on-end` has a process that serves nothing.
NAMES_OF_BYSTANDERS = ("task-starter", "muster-on-end")
# Its group is the id of the new thread or process.
CLONE = re.compile(r"^(?:clone3?|v?fork)\(.* = (\d+)$", re.M)


def offending_calls(trace, directories):
    """The calls that such threads made on those directories, and how many threads there were."""
    # Only a path counts, and not the same text in what is read or written.
    places = "|".join(re.escape(str(directory)) for directory in directories)
    on_descriptor = re.compile(rf"^\w+\(\d+<({places})[/>]")
    on_path = re.compile(rf'^\w+\((AT_FDCWD<[^>]*>, |\d+<[^>]*>, {{\w+=\w+, \w+=)?"({places})[/"]')
    relative = re.compile(r'^\w+\((AT_FDCWD<[^>]*>, )?"[^/"]')
    logs = {int(path.suffix[1:]): path.read_text("latin-1") for path in trace.glob("log.*")}
    offences, watched = [], set()

    def follow(thread, is_main, serving):
        for line in logs.get(thread, "").splitlines():
            if line.startswith("execve(") and line.endswith("= 0"):
                is_main, serving = bool(re.match(r'execve\("[^"]*/(muster|exe)"', line)), False
            elif name := re.match(r'prctl\(PR_SET_NAME, "(.*)"', line):
                is_main &= name[1] not in NAMES_OF_BYSTANDERS
                serving = name[1] == "server-loop" or (serving and is_main)
            elif is_main and (mask := re.match(r"rt_sigprocmask\(SIG_(\w+), (~?)\[(.*?)\]", line)):
                named = ("TERM" in mask[3].split()) != bool(mask[2])
                if named or mask[1] == "SETMASK":
                    serving = named and mask[1] != "UNBLOCK"
            elif child := CLONE.match(line):
                forked = is_main and "CLONE_THREAD" not in line and "CLONE_VFORK" not in line
                # A fork that becomes an agent or a keeper blocks SIGTERM for itself.
                follow(int(child[1]), forked, serving=False)
            elif serving and not line.startswith(("getcwd(", "memfd_create(")):
                watched.add(thread)
                if on_descriptor.match(line) or on_path.match(line) or relative.match(line):
                    offences.append(f"{thread}: {line[:300]}")

    children = {int(child) for text in logs.values() for child in CLONE.findall(text)}
    for thread, text in logs.items():
        if thread not in children:
            assert text.startswith("execve("), text[:1000]
            follow(thread, is_main=False, serving=False)
    return offences, len(watched)


@pytest.fixture
def traced(muster, sandbox):
    """traced(...) starts a command under strace. At the end, its threads' calls are checked."""
    need_program("strace")
    trace = sandbox.root / "trace"
    trace.mkdir()

    def start(*args):
        options = ("-DD", "-ff", "-y", "-s", 20, "-qq", "--seccomp-bpf", "-e", f"trace={CALLS}")
        return sandbox.start("strace", *options, "-o", trace / "log", muster.binary, *args)

    def check(least_threads):
        directories = [sandbox.cwd, sandbox.root / "tmp", muster.state_dir]
        offences, threads = offending_calls(trace, directories)
        assert not offences, "\n".join(offences)
        assert threads >= least_threads

    start.check = check
    return start


# It has init, an error file, a restart, a finalizer, a probe of its stacks and a stop.
TASK = """
    echo '{"message": "bad"}' >"$TORCHELASTIC_ERROR_FILE"
    [ "$MUSTER_ATTEMPT" = 1 ] || exit 3
    echo up
    exec sleep 600
"""
JOB = ("-n", 2, "--per-host", 2, "--max-restarts", 1, "--init", "true", "--finalizer", "true")


@pytest.mark.parametrize("option", ["--warm", "--sync"])
def test_in_a_run(traced, muster, sandbox, option):
    sandbox.write("task.sh", TASK)
    extras = ("--health-check", "true", "--on-end", "true", option)
    run = traced("run", *JOB, *extras, "sh", "task.sh")
    run.wait_for(r"\] up", 2)
    muster("stacks")
    run.signal(signal.SIGTERM)
    run.wait(143)
    # The viewer, the supervisor, the server's loop, the agent and two keepers.
    traced.check(6)


def test_in_a_standing_server_and_a_join(traced, muster, sandbox):
    sandbox.write("task.sh", TASK)
    server = traced("serve", "--listen", "127.0.0.1:0")
    join = traced("join", "--job", "j", *JOB, "--", "sh", "task.sh")
    join.wait_for(r"\] up", 2)
    for command in (("broadcast", "--job", "j", "key", "value"), ("logs",), ("stop",), ("rm", "j")):
        muster(*command)
    join.wait(143)
    server.signal(signal.SIGTERM)
    server.wait()
    traced.check(5)


def test_that_an_offender_is_found(sandbox):
    calls = (
        'execve("/bin/muster", ["muster"], 0x0) = 0',
        'mkdir("/state/a", 0700) = 0',
        "rt_sigprocmask(SIG_BLOCK, [HUP TERM], NULL, 8) = 0",
        'mkdir("/state/b", 0700) = 0',
        'openat(AT_FDCWD</work>, "c", O_RDONLY) = 3',
        "close(3</state/d>) = 0",
        'connect(3<socket:[1]>, {sa_family=AF_UNIX, sun_path="/state/e"}, 10) = 0',
        'openat(AT_FDCWD</state>, "/proc/self/stat", O_RDONLY) = 3',
    )
    sandbox.write("log.10", "\n".join(calls))
    offences, _ = offending_calls(sandbox.cwd, ["/state"])
    assert offences == [f"10: {call}" for call in calls[3:7]]
