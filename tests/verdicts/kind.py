"""What a kind of failure is, what a seed makes of it, and how its verdict is scored."""

import dataclasses
import enum
import importlib
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).with_name("programs")
# A program marks with this comment the line that a verdict must show, once in a function.
MARK = "# The verdict shows this line."
# In a pattern of a Kind, this stands for the marked line's file and number.
LINE = "<line>"

# Each wrapper is a bash script that runs the task's command, "$@".
WRAPPERS = {
    "none": None,
    "bash": '"$@"; status=$?; echo "finished with $status"; exit $status',
    "tee": 'set -o pipefail; "$@" 2>&1 | tee "rank-$RANK.log"',
    "stdout": 'exec "$@" 2>&1',
    "stderr": 'exec "$@" >&2',
    "torchrun": 'exec torchrun --nnodes "$WORLD_SIZE" --node-rank "$RANK" --no-python'
    ' --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" --nproc-per-node "$WORKERS" "$@"',
}
SHELL_WRAPPERS = ("none", "none", "bash", "tee", "stdout", "stderr")

# A seed picks one of these sizes. A real framework costs seconds of CPU for each task.
PAIR = (2,)
FEW = (2, 3)
TRIO = (3,)
SEVERAL = (3, 4, 5, 8)
MANY = (2, 3, 4, 4, 5, 8, 8, 16, 32)
HUNDREDS = (101, 128, 200)

# A shell reports its child's death by a signal as the exit code 128 + N.
KILLED = r"SIGKILL|Killed|code 137"


class Naming(enum.Enum):
    """What it means when a verdict calls no task at fault."""

    # The run is undecided, and its test fails.
    REQUIRED = enum.auto()
    # The run is undecided. The evidence is thin, so its test passes if the culprit is a suspect.
    HOPED = enum.auto()
    # The run is right.
    OPTIONAL = enum.auto()


@dataclasses.dataclass(frozen=True)
class Trial:
    """One run of a kind. `culprit` is the rank on which the program provokes the failure."""

    seed: int
    size: int
    culprit: int
    wrapper: str


def the_culprit(trial: Trial) -> set[int]:
    return {trial.culprit}


def nobody(_: Trial) -> set[int]:
    return set()


def everybody(trial: Trial) -> set[int]:
    return set(range(trial.size))


@dataclasses.dataclass(frozen=True)
class Kind:
    """A way to fail, with its right answer."""

    # A function in programs/, as "file.function". Its docstring tells the story.
    program: str
    # Regular expressions that the verdict's text must all match.
    shows: Sequence[str]
    # Regular expressions that it must not match.
    hides: Sequence[str] = ()
    # The ranks that may be called at fault. To name any of them, and no other, is right.
    guilty: Callable[[Trial], set[int]] = the_culprit
    naming: Naming = Naming.REQUIRED
    # An environment of tools/environment.sh. None is the system's Python with the stand-ins.
    environment: str | None = None
    sizes: Sequence[int] = MANY
    # The ranks from which the seed picks the culprit.
    culprits: slice = dataclasses.field(default_factory=lambda: slice(None))
    wrappers: Sequence[str] = SHELL_WRAPPERS
    # How many processes the torchrun wrapper starts in each task.
    workers: int = 1
    # More options for `muster run`.
    options: Sequence[str] = ()
    # Whether each task has a host of the test cluster.
    cluster: bool = False
    # Is called with (muster, cluster, trial) once every task has printed "ready".
    interfere: Callable[[Any, Any, Trial], None] | None = None
    # Whether the kind belongs to the part that runs by default.
    quick: bool = True

    @property
    def name(self) -> str:
        return self.program.replace("_job.", "-").replace("_", "-")

    def trial(self, seed: int) -> Trial:
        choose = random.Random(f"{self.name} {seed}").choice
        size = choose(self.sizes)
        return Trial(seed, size, choose(range(size)[self.culprits]), choose(self.wrappers))

    def command(self, trial: Trial) -> list[str]:
        file, function = self.program.split(".")
        command = ["python3", f"{file}.py", function]
        script = WRAPPERS[trial.wrapper]
        return ["bash", "-c", script, "bash", *command] if script else command

    def marked_line(self) -> str:
        """Returns a pattern for the marked line, as file:line or as a traceback writes it."""
        file, function = self.program.split(".")
        source = (PROGRAMS / f"{file}.py").read_text()
        body = re.search(rf"^def {function}\(.*\n(?:(?: .*)?\n)*", source, re.MULTILINE)
        number = source.count("\n", 0, source.index(MARK, *body.span())) + 1
        return rf'{file}\.py(:|", line ){number}\b'

    def outcome(self, trial: Trial, named: set[int]) -> str:
        guilty = self.guilty(trial)
        if named - guilty:
            return "wrong"
        if named or not guilty or self.naming is Naming.OPTIONAL:
            return "right"
        return "undecided"

    def flaws(self, text: str) -> list[str]:
        """Says what the text of a verdict lacks, and what it should not have."""
        wanted = [re.sub(LINE, lambda _: self.marked_line(), pattern) for pattern in self.shows]
        lacks = [f"lacks {pattern}" for pattern in wanted if not re.search(pattern, text)]
        return lacks + [f"has {pattern}" for pattern in self.hides if re.search(pattern, text)]


def all_kinds() -> list[Kind]:
    """Returns the KINDS of every module in kinds/."""
    files = sorted(Path(__file__).with_name("kinds").glob("*.py"))
    modules = [importlib.import_module(f"verdicts.kinds.{file.stem}") for file in files]
    return [kind for module in modules for kind in module.KINDS]
