"""--warm, with small installed modules in a virtual environment."""

import json
import os
import re
import signal
import textwrap
from pathlib import Path

import pytest

from harness import wait_until
from harness.delays import open_files
from harness.warm import await_standbys, standbys

# The end of a script. Each attempt but the last fails when the test tells it to.
FAIL_ON_REQUEST = """
import os as _os, time as _time
if _os.environ["MUSTER_ATTEMPT"] != _os.environ["TORCHELASTIC_MAX_RESTARTS"]:
    print("waiting", flush=True)
    while not _os.path.exists("fail" + _os.environ["MUSTER_ATTEMPT"]):
        _time.sleep(0.01)
    raise SystemExit(3)
"""
# It knows whether a standby imported it, since that is not yet the leader of a process group.
LIBRARY = "import os\nAHEAD = os.getpgrp() != os.getpid()\n"
PATCHABLE = """
    import time
    SIZE, CONFIG, calls, handler = 1, {}, 0, None
    class Layer: options = {}
    def patch_all(): time.ctime = str
    def work():
        global calls, handler
        calls, handler, CONFIG["last"] = calls + 1, abs, time.time()
    """


class Project:
    def __init__(self, muster, sandbox):
        self.muster, self.sandbox = muster, sandbox
        sandbox.run("/usr/bin/python3", "-m", "venv", "--without-pip", "venv")
        sandbox.activate(sandbox.cwd / "venv")
        (self.packages,) = sandbox.cwd.glob("venv/lib/*/site-packages")
        self.install("lib")

    def install(self, name, text=""):
        return self.sandbox.write(self.packages / f"{name}.py", LIBRARY + textwrap.dedent(text))

    def script(self, text, name="train.py", head=""):
        return self.sandbox.write(name, head + textwrap.dedent(text) + FAIL_ON_REQUEST)

    def start(self, *arguments, restarts=1, tasks=1, **options):
        arguments = arguments or ("python", "train.py")
        flags = ("--warm", "--max-restarts", restarts, "-n", tasks)
        job = self.muster.start("run", *flags, *arguments, **options)
        job.wait_for(r"\] waiting", tasks)
        return job

    def start_ready(self, *arguments, tasks=1, **options):
        job = self.start(*arguments, tasks=tasks, **options)
        await_standbys(self.sandbox.processes, tasks)
        return job

    def fail(self, attempt=0):
        (self.sandbox.cwd / f"fail{attempt}").touch()

    def restart(self, job, code=0):
        """Returns what the last attempt printed, and what Muster said of its start."""
        self.fail()
        lines = job.wait(code).tasks["worker:0"]
        said = re.findall(r"\[worker:0\] muster: ((?:warm|cold) start.*)", job.err)
        return lines[lines.index("waiting") + 1 :], said[-1]


@pytest.fixture
def project(muster, sandbox):
    return Project(muster, sandbox)


DESCRIBE = """
    import json, multiprocessing, os, signal, sys, traceback, lib

    def child(queue):
        queue.put([__name__, sys.argv])

    def describe():
        descriptors = sorted(os.listdir("/proc/self/fd"))
        queue = multiprocessing.get_context("spawn").SimpleQueue()
        multiprocessing.get_context("spawn").Process(target=child, args=[queue]).start()
        own = ("MUSTER_", "TORCHELASTIC_", "TF_CONFIG", "MASTER_PORT", "PET_MASTER_PORT")
        print(json.dumps({
            "argv": sys.argv, "path": sys.path, "flags": repr(sys.flags),
            "options": [sys.warnoptions, sys._xoptions], "prefix": sys.prefix,
            "main": [__file__, __package__, repr(__spec__ and __spec__.name)],
            "stack": traceback.format_stack(), "child": queue.get(), "descriptors": descriptors,
            "variables": {k: k.startswith(own) or v for k, v in os.environ.items()},
            "class": [type(lib).__qualname__, type(lib) is type(sys), repr(type(os.environ))],
            "proc": [open(f"/proc/self/{n}").read() for n in ("comm", "cmdline", "oom_score_adj")],
            "policy": [os.sched_getscheduler(0), os.nice(0), os.getpgrp() == os.getpid()],
            "interrupt": repr(signal.getsignal(signal.SIGINT)), "stdin": sys.stdin.read(),
            "customized": getattr(sys, "customized", None),
        }))
        print(lib.AHEAD)
        import broken

    if __name__ == "__main__" and os.environ["MUSTER_ATTEMPT"] == "1":
        describe()
    """


@pytest.mark.parametrize(
    "command",
    [
        "python train.py a",
        "python -u -O -B -W ignore -X utf8 code/train.py --b",
        "python -m code_.train c",
        "env A=1 trainer d",
    ],
)
def test_a_warm_attempt_is_like_a_cold_one(project, muster, sandbox, command):
    for name in ("train.py", "code/train.py", "code_/train.py", "venv/bin/trainer"):
        project.script(DESCRIBE, name, head=f"#!{sandbox.cwd}/venv/bin/python\n")
    project.install("broken", "import warnings\nwarnings.warn('old', stacklevel=2)\n1 / 0")
    sandbox.write("extra/sitecustomize.py", "import sys; sys.customized = True")
    options = {"env": {"PYTHONPATH": "extra"}, "input": "typed"}

    warm = project.start_ready(*command.split(), **options)
    (described, ahead), said = project.restart(warm, code=1)
    cold = muster("run", "--max-restarts", 1, *command.split(), code=1, **options)
    assert (ahead, cold.tasks["worker:0"][-1]) == ("True", "False")
    assert re.fullmatch(r"warm start, with \d+ modules imported ahead", said)
    for part, value in json.loads(cold.tasks["worker:0"][-2]).items():
        assert json.loads(described)[part] == value, part

    def errors(job):
        return re.findall(r"^\[worker:0\] (?!muster: )(.*)", job.err, re.M)

    assert errors(warm) == errors(cold)
    assert errors(warm)[-1] == "ZeroDivisionError: division by zero"


def test_restart_after_restart_is_warm_and_has_its_own_variables(project, sandbox):
    project.install("counts", "ATTEMPT = os.environ['MUSTER_ATTEMPT'], os.environ['RANK']")
    project.script(
        "import counts, os; print(counts.AHEAD, *counts.ATTEMPT, os.getenv('PMI_ID') > '')"
    )
    sandbox.write("job.yaml", "command: python train.py")
    job = project.start_ready("-f", "job.yaml", restarts=2, tasks=2)
    project.fail()
    job.wait_for(r"\] waiting", 4)
    await_standbys(sandbox.processes, 2)
    project.fail(1)
    printed = [line for line in job.wait().tasks["worker:1"] if line != "waiting"]
    assert printed == ["False 0 1 True", "True 1 1 True", "True 2 1 True"]
    assert not sandbox.processes()


def test_imports_meet_the_scripts_variables_and_their_effects_come_in_their_place(project):
    project.install("first", "SEEN = os.getenv('A'); os.environ['A'] += '+first'; print('hello')")
    project.install("second", "SEEN = os.getenv('A'), os.getenv('HOME')")
    project.sandbox.write("own.py", LIBRARY + "import second")
    project.script("""
        import os
        print(os.getenv("A"), "HOME" in os.environ)
        os.environ["A"] = os.getenv("A", "") + "script"
        import first
        os.environ["A"] += "+again"
        os.environ["RUN"] = os.urandom(8).hex()
        del os.environ["HOME"]
        import own, second
        print(first.SEEN, *second.SEEN, os.environ["A"])
        print(first.AHEAD, own.AHEAD, second.AHEAD)
        """)
    job = project.start_ready()
    cold = job.tasks["worker:0"]
    lines, _ = project.restart(job)
    assert lines[:-1] == cold[:-2]
    assert cold[:2] == ["None True", "hello"]
    assert (cold[-2], lines[-1]) == ("False False False", "True False True")


@pytest.mark.parametrize(
    "reader",
    [
        "SEEN = os.environ['SEED']",
        "SEEN = dict(os.environ)['SEED']",
    ],
)
def test_a_script_that_sets_another_value_starts_again_cold(project, sandbox, reader):
    project.install("reader", reader)
    project.script("""
        import lib, os
        os.environ["SEED"] = os.environ["MUSTER_ATTEMPT"]
        import reader
        print(reader.SEEN, lib.AHEAD, reader.AHEAD)
        """)
    job = project.start_ready(restarts=2)
    project.fail()
    job.wait_for(r"\] waiting", 2)
    await_standbys(sandbox.processes, 1)
    project.fail(1)
    assert job.wait().tasks["worker:0"][::2] == ["0 False False", "1 False False", "2 True False"]
    assert "cold start, because the script has changed SEED for reader" in job.err


@pytest.mark.parametrize(
    ("value", "printed"), [("os.environ['MUSTER_ATTEMPT']", "1 False"), ("'same'", "same True")]
)
def test_a_module_that_is_imported_from_its_package_is_checked_too(project, value, printed):
    project.install("package/__init__")
    project.install("package/reader", "SEEN = os.environ['SEED']")
    project.script(f"""
        import os, package
        os.environ["SEED"] = {value}
        from package import reader
        os.environ["SEED"] = "later"
        print(reader.SEEN, reader.AHEAD)
        """)
    assert project.restart(project.start_ready())[0] == [printed]


def test_native_code_is_taken_to_read_the_variables_that_it_names(project):
    project.script("""
        import lib, os
        os.environ["SSL_CERT_FILE"] = os.environ["MUSTER_ATTEMPT"]
        import ssl
        """)
    _, said = project.restart(project.start_ready())
    assert said == "cold start, because the script has changed SSL_CERT_FILE for ssl"


@pytest.mark.parametrize(
    ("before", "module", "why"),
    [
        ("", "import socket; s = socket.socket()", "opened a socket"),
        ("", "gpu = open('/dev/full', 'rb')", "opened the device /dev/full"),
        ("", "gpu = AHEAD and open('/dev/full', 'rb')", "opened the device /dev/full"),
        ("", "log = open('log', 'w')", "/log for writing"),
        ("", "import subprocess; p = subprocess.Popen(['sleep', '600'])", "started a process"),
        ("", "os.makedirs(os.environ['MUSTER_SCRATCH'] + '/cache')", "reads MUSTER_SCRATCH"),
        ("", "assert not AHEAD", "raised AssertionError"),
        ("", "import own", "own.py, which is not an installed module"),
        ("import random; random.seed(1)", "import random; random.random()", "state of random"),
        ("import logging; logging.basicConfig()", "import logging; logging.info(1)", "root logger"),
        ("import sys; sys.modules['csv'] = sys", "import csv", "csv, which the script has"),
        ("lib.load = lambda: 1", "from lib import load", "had patched lib.load"),
        ("lib.Model = type('Own', (), {})", "from lib import Model", "had patched lib.Model"),
        ("import functools as f; lib.load = f.partial(int)", "", "had patched lib.load"),
        ("lib.SIZE = 2", "from lib import SIZE", "had patched lib.SIZE"),
        ("setattr(lib, 'SIZE', 2)", "from lib import SIZE", "had patched lib.SIZE"),
        ("del lib.SIZE", "", "had patched lib.SIZE"),
        ("import xml.dom; xml.dom.Node = int", "", "had patched xml.dom.Node"),
        ("from lib import Layer as L; L.run = abs", "", "had patched lib.Layer.run"),
        ("lib.CONFIG['size'] = 2", "", "had patched lib.CONFIG.size"),
        ("lib.Layer.options['size'] = 2", "", "had patched lib.Layer.options.size"),
        ("lib.patch_all()", "from time import ctime", "had patched time.ctime"),
        ("import os; os.chdir('venv')", "os.chdir('..')", "changed the working directory"),
    ],
)
def test_an_import_that_is_in_doubt_waits_with_all_later_ones(
    project, sandbox, before, module, why
):
    project.install("lib", PATCHABLE)
    project.install("doubtful", module)
    project.install("later")
    sandbox.write("own.py", "")
    project.script(f"""
        import lib
        {before}
        import doubtful, later
        print(lib.AHEAD, doubtful.AHEAD, later.AHEAD)
        """)
    job = project.start_ready()
    (standby,) = standbys(sandbox.processes())
    assert "/dev/full" not in open_files(standby.pid)
    lines, said = project.restart(job)
    assert lines == ["True False False"]
    assert re.match(f"warm start, .*; doubtful and later modules were not .*{why}", said)


def test_what_a_library_changes_by_itself_is_no_patch(project):
    project.install("lib", PATCHABLE)
    project.install("later")
    project.script("""
        import lib, os, sys
        CONFIG = {}
        CONFIG["size"] = os.environ["SIZE"] = sys.path[0] = "2"
        lib.work()
        import later
        lib.SIZE = 2
        print(later.AHEAD)
        """)
    assert project.restart(project.start_ready())[0] == ["True"]


@pytest.mark.parametrize("has_peers", [False, True])
def test_a_patch_that_only_the_restart_makes_does_not_go_unnoticed(project, has_peers):
    project.install("lib", PATCHABLE)
    project.install("reader", "from lib import SIZE")
    project.script(f"""
        import lib, os, socket
        peer = {has_peers} and socket.socket()
        if os.getenv("MUSTER_ATTEMPT") == "1":
            lib.SIZE = 2
        import reader
        print(reader.SIZE)
        """)
    job = project.start_ready()
    lines, _ = project.restart(job)
    assert "the script has patched lib.SIZE before importing reader" in job.err
    assert (lines, "run without --warm" in job.err) == (["1" if has_peers else "2"], has_peers)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("echo '# new' >>train.py", "train.py has changed"),
        ("echo '# new' >>own.py", "own.py has changed"),
        ("echo '# new' | tee -a venv/lib/*/*/lib.py", "lib.py has changed"),
        ("cd venv/lib/*/*/ && touch optional.py", "optional.py has changed"),
        ("cd venv/lib/*/*/ && mkdir new-1.0.dist-info", "new-1.0.dist-info has changed"),
        ("cp venv/lib/*/*/lib.py .", "work/lib.py has changed"),
        ("echo 2 >seed", "variables have changed: SEED"),
    ],
)
def test_a_change_since_the_imports_means_a_cold_start(project, sandbox, change, why):
    project.install("lib", "try: import optional\nexcept ImportError: pass")
    sandbox.write("own.py", "")
    sandbox.write("seed", "1")
    project.script("import own, lib; print(lib.AHEAD)")
    job = project.start_ready("--init", "export SEED=$(cat seed)", "python", "train.py")
    sandbox.run("sh", "-c", change)
    lines, said = project.restart(job)
    assert lines == ["False"]
    assert re.fullmatch(f"cold start, because .*{why}", said)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (("bash", "run.sh"), "is a wrapper"),
        (("python", "-I", "train.py"), "ignores PYTHONPATH"),
    ],
)
def test_another_command_runs_once_an_attempt_and_cold(project, sandbox, command, why):
    project.script("import lib; print(lib.AHEAD)")
    sandbox.write("run.sh", "echo $MUSTER_ATTEMPT >>runs; exec python train.py")
    lines, said = project.restart(project.start(*command))
    assert (lines, why in said) == (["False"], True), said
    assert command[0] != "bash" or (sandbox.cwd / "runs").read_text() == "0\n1\n"


def test_under_sync_an_edit_in_the_working_directory_leaves_the_restart_warm(project, sandbox):
    sandbox.write(".musterignore", "venv")
    script = project.script(f"import os, lib; print(lib.AHEAD); os.chdir('{sandbox.cwd}')")
    job = project.start_ready("--sync", "python", "train.py")
    script.write_text("print('edited')")
    assert project.restart(job)[0] == ["True"]


def test_a_job_that_ends_has_ended_its_standbys_and_what_their_imports_started(project, sandbox):
    project.install("slow", "if AHEAD: os.system('sleep 600')")
    project.script("import slow")
    job = project.start()
    wait_until(lambda: "sleep" in [proc.name for proc in sandbox.processes()])
    job.signal(signal.SIGTERM)
    job.wait(143)
    assert not sandbox.processes()


def test_a_standby_that_was_killed_means_a_cold_start(project, sandbox):
    project.script("import lib; print(lib.AHEAD)")
    job = project.start_ready()
    (standby,) = standbys(sandbox.processes())
    standby.kill()
    wait_until(lambda: not Path(f"/proc/{standby.pid}").exists())
    said = "cold start, because the waiting interpreter has exited"
    assert project.restart(job) == (["False"], said)


def test_a_restart_need_not_wait_for_the_last_import(project, sandbox):
    project.install(
        "slow", "import time\nwhile AHEAD and not os.path.exists('go'): time.sleep(0.01)"
    )
    project.install("outer", "import slow")
    project.script("import outer, lib; print(outer.AHEAD, lib.AHEAD)")
    job = project.start()
    wait_until(lambda: [proc.name for proc in standbys(sandbox.processes())] == ["warm-importing"])
    project.fail()
    project.muster.wait_status(lambda status: status["attempt"] == 1)
    (sandbox.cwd / "go").touch()
    assert project.restart(job)[0][0] in ("True False", "True True")


def test_a_standby_is_not_taken_for_the_task(project, muster, sandbox):
    project.install("big", "DATA = b'x' * (AHEAD << 28); print('noise', flush=True)")
    project.script("import big, signal; signal.signal(signal.SIGUSR1, lambda *_: print('got'))")
    job = project.start_ready("--memory", "128M", "python", "train.py")
    (standby,) = standbys(sandbox.processes())
    assert os.sched_getscheduler(standby.pid) == os.SCHED_BATCH
    assert Path(f"/proc/{standby.pid}/oom_score_adj").read_text() == "1000\n"

    def stacks():
        out = muster("stacks", "--json").out
        return "train.py" in out and out

    pids = re.findall(r'"pid": ?(\d+)', wait_until(stacks, "the task's stack"))
    assert pids and str(standby.pid) not in pids
    status = muster.wait_status(lambda status: int(status["tasks"][0]["state"]["memory"]))
    assert int(status["tasks"][0]["state"]["memory"]) < 1 << 27
    job.signal(signal.SIGUSR1)
    job.wait_for(r"\] got")
    assert job.tasks["worker:0"] == ["noise", "waiting", "got"]
    assert standbys(sandbox.processes()) == [standby]


def test_a_standby_takes_a_small_share_of_a_cpu_that_the_task_wants(project):
    work = """
        import time
        CPU, WALL = time.thread_time(), time.monotonic()
        while time.thread_time() < CPU + 0.025 * AHEAD: pass
        """
    for index in range(12):
        project.install(f"busy{index}", work)
    project.script("""
        import os
        first, *_, last = [__import__(f"busy{index}") for index in range(12)]
        if last.AHEAD:
            print((last.CPU - first.CPU) / (last.WALL - first.WALL))
        else:
            print("waiting")
            while not os.path.exists("fail0"): pass
            exit(3)
        """)
    one_cpu = {min(os.sched_getaffinity(0))}
    job = project.start_ready(preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    (share,), _ = project.restart(job)
    assert float(share) < 0.2


@pytest.mark.parametrize("victim", ["run", "agent", "keeper"])
def test_no_standby_outlives_its_job(project, muster, sandbox, victim):
    project.script("import lib")
    job = project.start_ready()
    (standby,) = standbys(sandbox.processes())
    parents = {proc.pid: proc.parent for proc in sandbox.processes()}
    pid = {"run": job.pid, "agent": parents[standby.parent], "keeper": standby.parent}[victim]
    os.kill(pid, signal.SIGKILL)
    job.wait(None)
    wait_until(lambda: not sandbox.processes())


@pytest.mark.parametrize(
    "holder",
    [
        "log = open('kept', 'w'); log.write('x')",
        "class Own:\n    def __del__(_, save=lib.save): save()\nown = Own()",
        "writer = lib.Writer()",
        "import io; text = io.TextIOWrapper(lib.Upload()); text.write('x')",
        "def rows(save=lib.save):\n    try: yield\n    finally: save()\nr = rows(); next(r)",
    ],
)
def test_a_failed_script_still_finalizes_what_it_holds(project, muster, sandbox, holder):
    library = """
        import io

        def save(open=open):
            with open("kept", "wb") as file: file.write(b"x")

        class Writer:
            def __del__(_, save=save): save()

        class Upload(io.RawIOBase):
            def writable(_): return True
            def close(_, save=save): save()
        """
    project.install("lib", library)
    head = "import os, lib\nif os.getenv('MUSTER_ATTEMPT') == '1': exit()\n"
    # The function and the script's variables form a cycle.
    sandbox.write("train.py", f"{head}{holder}\ndef train(): 1 / 0\ntrain()")
    muster("run", "--warm", "--max-restarts", 1, "python", "train.py")
    assert (sandbox.cwd / "kept").read_text() == "x"


def test_a_failed_script_skips_its_last_collections_if_nothing_needs_them(muster, sandbox):
    script = """
        import gc
        gc.set_threshold(0)
        type("Garbage", (), {})
        gc.set_debug(gc.DEBUG_COLLECTABLE)
        1 / 0
        """
    sandbox.write("train.py", script)
    run = ("run", "--max-restarts", 1)
    assert "collectable" in muster(*run, "python3", "train.py", code=1).err
    assert "collectable" not in muster(*run, "--warm", "python3", "train.py", code=1).err


def test_a_resize_means_a_cold_start(project, server, sandbox):
    project.install("size", "WORLD = os.environ['WORLD_SIZE']")
    script = "import signal, size; print('of', size.WORLD); size.WORLD == '1' and signal.pause()"
    sandbox.write("train.py", script)
    options = ("-n", "1-2", "--warm", "--max-restarts", 1, "python", "train.py")
    first = server.join("j", *options)
    first.wait_for("of 1")
    await_standbys(sandbox.processes, 1)
    server.join("j", *options).wait()
    assert first.wait().tasks["worker:0"] == ["of 1", "of 2"]
    assert re.search("cold start, because variables have changed: .*WORLD_SIZE", first.err)


def test_warm_without_restarts_says_so(muster):
    assert "--warm has no effect" in muster("run", "--warm", "true").err
