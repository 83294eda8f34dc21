"""Getting the user's code to hosts that share no file system, and starting it."""

import itertools
import random
import shlex
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from contest import Contest, Measure, Sample, expect, faster
from harness.project import commit_all, write_files
from lab import Command, Lab, Row
from launchers import where

RSYNC = "rsync -az, then a launch"
BYTES_A_FILE = 10_000


def _source_files(lab: Lab, count: int) -> dict[str, str]:
    """Real Python source, none of it repeated, cut into files of uneven size, 20 to a directory."""
    weights = random.Random(0)
    sizes = [weights.lognormvariate(0, 1) for _ in range(count)]
    scale = count * BYTES_A_FILE / sum(sizes)
    texts: list[str] = []
    missing = count * BYTES_A_FILE
    for path in sorted(lab.torch.rglob("*.py")):
        if missing > 0 and not path.is_symlink():
            texts.append(path.read_bytes().decode("ascii", errors="ignore"))
            missing -= len(texts[-1])
    expect("the bytes of source that the environment lacks", max(missing, 0), 0)
    source = "".join(texts)
    ends = [0, *(int(end * scale) for end in itertools.accumulate(sizes))]
    return {
        f"package{i // 400}/part{i // 20}/module{i}.py": source[ends[i] : ends[i + 1]]
        for i in range(count)
    }


class _Shipping:
    """Each contestant has its own copy of the project, which is a git repository."""

    def __init__(self, lab: Lab, count: int) -> None:
        self.lab = lab
        self.files = _source_files(lab, count)
        self.edited = list(self.files)[count // 2]
        self.edits = itertools.count()
        self.projects = {"Muster": lab.sandbox.root / "ours", RSYNC: lab.sandbox.root / "theirs"}
        for project in self.projects.values():
            write_files(project, self.files)
            commit_all(lab.head, project)
        # Both launch with Muster, which copies itself now.
        lab.muster("run", "-H", lab.cluster.names, "true")

    def _command(self, name: str) -> Command:
        project, hosts = self.projects[name], self.lab.cluster.names
        sync = ["--sync"] if name == "Muster" else []
        line = shlex.join(["muster", "run", "-H", hosts, *sync, "tail", "-n1", self.edited])
        if name == RSYNC:
            copy = f"rsync -az --exclude=.git ./ %h:{project}/"
            line = f"pdsh -S -R exec -w {hosts} {copy} && {line}"
        return ["env", "-C", project, "sh", "-c", line]

    def _copy_on_last_host(self, name: str) -> Path:
        project = self.lab.cluster.hosts[-1].path(self.projects[name])
        return project / ".muster/idle" / project.name if name == "Muster" else project

    def after_an_edit(self, name: str) -> Sample:
        mark = f"edit{next(self.edits)}"
        changed = {self.edited: f"{self.files[self.edited]}\n{mark}\n"}
        write_files(self.projects[name], changed)
        seconds = self.lab.time(self._command(name), timeout=120).seconds
        marks = self.lab.output.read_text().split()[1::2]
        expect("what the tasks read", marks, [mark] * len(self.lab.hosts))
        copy = self._copy_on_last_host(name)
        files = self.files | changed
        wrong = [path for path in files if (copy / path).read_bytes() != files[path].encode()]
        expect("the files that differ on the last host", wrong, [])
        return {"time": seconds}

    def to_empty_hosts(self, name: str) -> Sample:
        self.lab.forget_jobs()
        for host, project in itertools.product(self.lab.cluster, self.projects.values()):
            shutil.rmtree(host.path(project), ignore_errors=True)
        self.lab.warm_memory(2 * len(self.lab.hosts) * len(self.files) * BYTES_A_FILE)
        return self.after_an_edit(name)

    def contest(self, what: str, measure: Callable[[str], Sample], times: float) -> Contest:
        size = f"{len(self.files):,} files, {len(self.files) * BYTES_A_FILE / 1e6:g} MB"
        contestants: dict[str, Measure] = {name: partial(measure, name) for name in self.projects}
        title = f"ship {size}, {what}, and start a task {where(self.lab)}"
        return Contest(title, contestants, [faster("Muster", times, RSYNC)], budget=40)


def _ship_first(lab: Lab) -> Contest:
    shipping = _Shipping(lab, lab.size(5000, 50))
    return shipping.contest("for the first time", shipping.to_empty_hosts, 1)


def _ship_edit(lab: Lab) -> Contest:
    shipping = _Shipping(lab, lab.size(5000, 50))
    for name in shipping.projects:
        shipping.after_an_edit(name)
    return shipping.contest("again after one edit", shipping.after_an_edit, 1)


def _ship_thin(lab: Lab) -> Contest:
    shipping = _Shipping(lab, lab.size(500, 20))
    # The head's bridge shapes what the head sends, and not what it passes between the hosts.
    lab.head.limit_rate("20mbit")
    return shipping.contest("over a 20 Mbit/s uplink", shipping.to_empty_hosts, 8)


ROWS = {
    "ship": Row("50 MB of code to 16 hosts", _ship_first, hosts=16, isolated=True),
    "ship-edit": Row("the same after one edit", _ship_edit, hosts=16, isolated=True),
    "ship-thin": Row("5 MB of code over a thin uplink", _ship_thin, hosts=16, isolated=True),
}
