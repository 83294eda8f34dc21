"""Follows docs/recipes.md: its commands run as they stand, and print the lines that it shows."""

import re
import textwrap
from dataclasses import dataclass

import pytest

from harness import REPOSITORY, environment
from harness.gpus import fake_gpus
from harness.process import ANY, wait_until

PAGE = (REPOSITORY / "docs/recipes.md").read_text()
SECTIONS = dict(re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S))
SCRIPT = (REPOSITORY / "docs/examples/fit.py").read_text()
# A command starts with "$ ". It goes on after a backslash, and a loop goes on to its "done".
COMMAND = re.compile(r"^\$ (for (?:.*\n)+?  done|(?:.*\\\n)*.*)\n", re.M)
# Job ids, durations and numbers differ from run to run.
VARYING = re.compile(r"\b[0-9a-f]{12}\b|(?:\d[\d.]*(?:ms|[smh]\b|h(?=\d)|m(?=\d))?)+")
# The verdict says this instead if PyTorch takes more than a few seconds to exit after an error.
SLOW_EXIT = "raised an uncaught exception, and did not exit"


def pattern_of(line):
    """Matches a line of the page, with any value for what varies. Tasks must be the same."""
    pieces = re.split(r"(worker:\d)", line)
    masked = [r"[\w.]+".join(map(re.escape, VARYING.split(piece))) for piece in pieces[::2]]
    pieces[::2] = [re.sub(r"(\\ )+", " +", piece) for piece in masked]
    return "".join(pieces)


@dataclass
class Block:
    """One `console` block of the page."""

    text: str

    @property
    def bash(self):
        return ["bash", "-ec", "\n".join(COMMAND.findall(self.text))]

    @property
    def shown(self):
        return [line for line in COMMAND.sub("", self.text).splitlines() if line != "..."]

    def run(self, shell, **options):
        """Runs the commands to their end. A busy machine may add notices to their output."""
        process = shell.run(*self.bash, **options)
        assert not self.missing_from(process), process
        return process

    def missing_from(self, process):
        """Returns the lines that the page shows, and that the process has not printed."""
        output = f"{process.out}\n{process.err}".replace(SLOW_EXIT, "exited with code 1")
        return [line for line in self.shown if not re.search(f"^{pattern_of(line)}$", output, re.M)]


def blocks_of(title, directory):
    """Returns a recipe's blocks, and writes its fit.py, with its extra lines, in `directory`."""
    extra = ""
    for code in re.findall(r"^```python\n(.*?)^```", SECTIONS[title], re.M | re.S):
        if code.startswith("if rank"):
            extra += code
        else:
            assert all(line in SCRIPT for line in code.splitlines() if line != "...")
    place = re.search(r"^( +)# A recipe's extra lines go here.\n", SCRIPT, re.M)
    directory.mkdir(exist_ok=True)
    script = SCRIPT.replace(place[0], place[0] + textwrap.indent(extra, place[1]))
    (directory / "fit.py").write_text(script)
    return map(Block, re.findall(r"^```console\n(.*?)^```", SECTIONS[title], re.M | re.S))


@pytest.fixture
def recipe(request, sandbox):
    """recipe() returns the blocks of the section that the test is named after."""
    (title,) = [title for title in SECTIONS if name_of_test(title) == request.node.name]
    return lambda directory=sandbox.cwd: blocks_of(title, directory)


def name_of_test(title):
    return "test_" + title.lower().replace(" ", "_")


@pytest.fixture
def torch(sandbox):
    """Puts a `python` with PyTorch on PATH."""
    sandbox.activate(environment("torch"))


def test_every_recipe_has_its_test():
    assert {name_of_test(title) for title in SECTIONS} <= globals().keys()
    assert set(re.findall(r"^```(\w+)", PAGE, re.M)) == {"console", "python"}


def test_use_conda_or_uv(recipe, sandbox, make_cluster):
    with_conda, with_uv = recipe()
    prefix, tools = environment("torch"), environment("wrappers") / "bin"
    head = make_cluster(2).head

    # `conda init` puts this in a user's start-up file.
    hook = f'unset BASH_ENV; eval "$({tools}/conda shell.bash hook)"'
    conda = {"BASH_ENV": sandbox.write("hook", hook), "CONDA_ENVS_PATH": prefix.parent}
    with_conda.run(head, env=conda)

    # The project's environment borrows PyTorch, since the cluster cannot download it.
    (sandbox.cwd / "bin").mkdir()
    (sandbox.cwd / "bin/uv").symlink_to(tools / "uv")
    uv = {"PATH": f"{sandbox.cwd}/bin:{sandbox.env['PATH']}", "UV_OFFLINE": 1}
    python = ["--python", prefix / "bin/python"]
    head.run("uv", "init", "--bare", *python, env=uv)
    head.run("uv", "venv", "--system-site-packages", *python, env=uv)
    with_uv.run(head, env=uv)


def test_leave_a_job_overnight(recipe, torch, cluster, tmp_path):
    evening, morning = recipe()
    evening.run(cluster.head)
    assert "resuming after step 100\n" in morning.run(cluster.head).out
    report = tmp_path / "night.html"
    wait_until(lambda: report.exists() and "a rehearsed crash" in report.read_text(), "the report")


def test_find_out_why_a_job_hangs(recipe, torch, make_cluster, tmp_path):
    launch, stacks, stop = recipe()
    head = make_cluster(2).head
    job = head.start(*launch.bash)
    lines = (tmp_path / "fit.py").read_text().splitlines()
    shown_line = int(re.search(r"stuck at fit.py:(\d+)", launch.text)[1])
    assert lines[shown_line - 1].strip() == "signal.pause()"
    job.wait_for(f"is stuck at fit.py:{shown_line} .*\n")
    wait_until(lambda: not launch.missing_from(job), "the page's lines")
    # A busy host may miss the time that `muster stacks` gives it to answer.
    wait_until(lambda: not stacks.missing_from(head.run(*stacks.bash, code=ANY)), "the stacks")
    stop.run(head)
    job.wait(143)


def test_save_on_preemption(recipe, torch, make_cluster):
    stop, resume = recipe()
    head = make_cluster(2).head
    last_step = re.search(r"step (\d+) .*stopping", stop.run(head).out)[1]
    assert f"resuming after step {last_step}\n" in resume.run(head).out


def test_use_hosts_without_a_shared_directory(recipe, torch, make_cluster):
    cluster = make_cluster(2, isolated=True, sshd="Subsystem sftp internal-sftp")
    directory = cluster.home / "resnet"
    for block in recipe(directory):
        block.run(cluster.head, cwd=directory)
    assert (directory / "model.pt").read_bytes() == (
        cluster["n1"].path(directory / "model.pt").read_bytes()
    )


def test_run_a_sweep(recipe, torch, sandbox):
    fake_gpus(sandbox, 2)
    start, collect = recipe()
    start.run(sandbox)
    results = collect.run(sandbox).out
    assert len(set(re.findall(r"loss (\S+)", results))) == len(results.splitlines()) == 3


def test_use_pdb_on_one_rank(recipe, torch, make_cluster):
    (session,) = recipe()
    terminal = make_cluster(2).head.terminal(*session.bash)

    def wait_to_see(line):
        wait_until(
            lambda: any(re.fullmatch(pattern_of(line), row) for row in terminal.screen()), line
        )

    for line in session.shown:
        before, prompt, typed = line.partition("(Pdb)")
        wait_to_see(before + prompt)
        if prompt:
            terminal.type(f"{typed.strip()}\n")
    terminal.wait()
    assert "[worker:1] 150" in terminal.screen()


def test_launch_from_a_laptop(recipe, make_cluster):
    cluster = make_cluster(2, isolated=True)
    cluster.head.block_inbound()
    for host in cluster:
        (host.home / "miniforge3").symlink_to(environment("wrappers"))
        (host.home / ".condarc").write_text(f"envs_dirs: [{environment('torch').parent}]")
    (launch,) = recipe(cluster.home / "resnet")
    launch.run(cluster.head, cwd=cluster.home / "resnet")
    assert cluster["n1"].path("/tmp/resnet").is_dir()
