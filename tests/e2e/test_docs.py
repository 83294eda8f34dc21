"""The manual's commands work, and its links lead somewhere.

A command that names other hosts gets a dry run. test_job_files.py plans the manual's YAML.
"""

import re
import shlex
import shutil

import pytest

from harness import REPOSITORY
from harness.dashboard import Dashboard
from harness.gpus import fake_gpus
from harness.muster import names_hosts

FILES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
PAGES = {str(path.relative_to(REPOSITORY)): path.read_text() for path in sorted(FILES)}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n", re.M | re.S)
OPERATORS = "();<>|&\n"
JOB_NAMES = {"graph", "resnet", "servers", "sweep", "train"}
COVERED = set()


def calls_in(script):
    """The words after each `muster` in shell text, and in the scripts that it quotes."""
    lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", script), posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " ", True, ""
    words = []
    for word in [*lexer, "\n"]:
        if word.strip(OPERATORS):
            words.append(word)
            continue
        call = words[words.index("muster") + 1 :] if "muster" in words else []
        if call and not call[0].startswith("-"):
            yield tuple(call)
        else:
            yield from (call for word in words if "muster " in word for call in calls_in(word))
        words = []


def documented_calls(*commands):
    calls = set()
    # tests/interop/test_recipes.py follows that page.
    texts = [text for page, text in PAGES.items() if page != "docs/recipes.md"]
    for language, block in BLOCK.findall("".join(texts)):
        script = block.replace("\\\n", "")
        if language == "console":
            calls.update(calls_in("\n".join(re.findall(r"^\$ (.*)", script, re.M))))
        elif language == "sh":
            calls.update(calls_in(script))
    return sorted(call for call in calls if not commands or call[0] in commands)


def each_call(*commands):
    COVERED.update(commands)
    calls = [
        pytest.param(call, marks=[pytest.mark.names_hosts] if names_hosts(call) else [])
        for call in documented_calls(*commands)
    ]
    return pytest.mark.parametrize("call", calls, ids=" ".join)


@pytest.fixture
def project(sandbox):
    """The files that the manual's reader is taken to have."""
    sandbox.copy_examples()
    sandbox.write("job.yaml", "{name: j, command: python train.py, role: [ps=1, worker=4]}")
    sandbox.write("hosts", "gpu[01-16] slots=8")
    sandbox.write("venv/bin/activate", "")
    sandbox.write("venv/bin/python", "#!/bin/sh")
    sandbox.write("venv/bin/ssh", "#!/bin/sh\necho 'no test may log in here' >&2; exit 1")
    sandbox.activate(sandbox.cwd / "venv")
    fake_gpus(sandbox, 8)


def on_this_host(call):
    return ["localhost" if call[i - 1] == "-H" else word for i, word in enumerate(call)]


def start_job(server, call, *options):
    name = next((word for word in call if word in JOB_NAMES), "resnet")
    return server.start("run", "--ticket", server.ticket, "--name", name, *options)


@each_call("run")
def test_a_launch(muster, project, call):
    call = [word.replace("$lr", "1e-3") for word in call]
    if {"gpu", "--gpus"} & set(call):
        muster(*on_this_host(call))
    elif names_hosts(call) or "--detach" in call:
        assert "worker:0" in muster("run", "--dry-run", *call[1:]).out
    else:
        muster(*call)


@each_call("rerun")
def test_a_rerun(muster, project, call):
    muster("run", "--name", "resnet", "echo", "again")
    assert "again" in muster(*on_this_host(call)).out


@each_call("join")
def test_a_join(muster, project, call):
    assert "this join runs: " in muster("join", "--dry-run", *call[1:]).out


@each_call("doctor", "completion", "hosts")
def test_a_command_that_needs_no_job(muster, project, call):
    assert muster(*on_this_host(call)).out


@each_call("exec")
def test_a_command_on_hosts(muster, project, call):
    assert "exit 0 on 1 of 1 host" in muster(*on_this_host(call)).err


@each_call("serve")
def test_a_servers_options_are_accepted(muster, call):
    # Options are read in order, so this shows them right and takes no fixed port.
    assert "'last' is not HOST:PORT" in muster(*call, "--listen", "last", code=2).err


@each_call("dashboard")
def test_a_dashboard(muster, call):
    # A later option wins, so this takes no fixed port.
    assert Dashboard(muster, *call[1:], "--port", 0).metrics()["up"] == 1


@each_call("broadcast", "wait", "barrier")
def test_a_command_for_tasks(server, call):
    keys = [key for key in call[1:] if call[0] == "wait" and not key.startswith("-")]
    lines = [*(["broadcast", key] for key in keys), call]
    script = " && ".join(shlex.join(["muster", *line]) for line in lines)
    roles = ["--role", "ps=1:worker"] if "--among" in call else []
    start_job(server, call, *roles, "-n", 1, "sh", "-c", script).wait()


@each_call("logs", "status", "stacks", "report", "jobs", "spec", "ticket", "stop", "signal", "rm")
def test_a_command_for_operators(server, sandbox, call):
    for name in ("t", "watch.ticket"):
        shutil.copy(server.ticket, sandbox.cwd / name)
    if "--revoke" in call:
        server("ticket", "-o", call[-1])
    live = call[0] in ("stacks", "stop", "signal")
    script = "trap '' USR1 USR2; echo up" + ("; exec sleep 600" if live else "")
    job = start_job(server, call, "-n", 4, "sh", "-c", script)
    if live:
        job.wait_for(r"\] up", count=4)
    else:
        job.wait()
    server(*call)


def test_no_command_in_a_code_block_is_passed_over():
    assert {call[0] for call in documented_calls()} == COVERED
    assert all(language for language, _ in BLOCK.findall("".join(PAGES.values())))


def test_the_options_in_running_text_exist(muster):
    text = BLOCK.sub("", "".join(PAGES.values()))
    used = {}
    for command, rest in re.findall(r"`muster\s([a-z]+)([^`]*)`", text):
        used.setdefault(command, set()).update(re.findall(r"--[a-z-]+", rest.split(" -- ")[0]))
    for command, options in used.items():
        assert options <= {"--help", *re.findall(r"--[a-z-]+", muster(command, "--help").out)}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (REPOSITORY / page).parent / path if path else REPOSITORY / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert all(f"({page})" in PAGES["README.md"] for page in PAGES if page.startswith("docs/"))
