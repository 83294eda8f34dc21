"""Reads Muster's notices of a hang, and knows what the programs in tests/programs did."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.sandbox import REPOSITORY, Sandbox

PROGRAMS = REPOSITORY / "tests/programs"
# Its group is the summary. The line must be whole.
NOTICE = r"^muster: no progress for \w+: (.*)\n"
MOVES_AGAIN = r"^muster: the job is making progress again after \w+"
_ACCUSATION = (
    r"(\S+) on (\S+) (is stuck at|keeps running at|is stopped at|waits elsewhere, at) (.*)"
)


def copy_programs(sandbox: Sandbox) -> None:
    shutil.copytree(PROGRAMS, sandbox.cwd, dirs_exist_ok=True)


def marked_lines(program: str, marker: str) -> set[str]:
    """The lines that end in `# line: MARKER`, each as in train.py:49."""
    lines = enumerate((PROGRAMS / program).read_text().splitlines(), 1)
    found = {f"{program}:{number}" for number, text in lines if text.endswith(f"# line: {marker}")}
    assert found, f"{program} has no line marked {marker}"
    return found


def named_lines(text: str) -> list[str]:
    """Each FILE:LINE in the text, without the file's directory."""
    return re.findall(r"\w+\.py:\d+", text)


@dataclass(frozen=True)
class Accusation:
    """The clause of a notice that is about suspects."""

    tasks: str
    host: str
    # Such as "is stuck at".
    verb: str
    # The task's own line, then those of its children.
    lines: list[str]


def accusations(summary: str) -> list[Accusation]:
    matches = (re.fullmatch(_ACCUSATION, clause) for clause in summary.split("; "))
    return [Accusation(m[1], m[2], m[3], named_lines(m[4])) for m in matches if m]


def noted_times(file: Path) -> list[float]:
    """The times that the ranks of a program have added to a file, as time.time() gives them."""
    return [float(line) for line in file.read_text().split()] if file.exists() else []


def record_outcome(**fields: object) -> None:
    """Adds a run to the file that MUSTER_OUTCOMES names, if any, for tools/hang_figures.py."""
    if path := os.environ.get("MUSTER_OUTCOMES"):
        with open(path, "a") as file:
            file.write(json.dumps(fields) + "\n")
