"""A row is a contest: its contestants take turns, and its targets compare their medians."""

import math
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from units import show

# One run's figures by name. units.py knows each name's unit.
Sample = dict[str, float]
Measure = Callable[[], Sample]


class WrongResultError(Exception):
    """A run did not do the work that it was timed for."""


class TooSlowError(Exception):
    """A run was cut off. That is a result too: its time is over `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"cut off after {seconds:g} s")
        self.seconds = seconds


# What can go wrong with one run. The test harness reports by assertion.
FAILURES = (
    WrongResultError,
    TooSlowError,
    AssertionError,
    LookupError,
    OSError,
    ValueError,
    subprocess.SubprocessError,
)


def describe(failure: BaseException) -> str:
    return str(failure) or repr(failure)


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise WrongResultError(f"{what}: {got!r:.200} instead of {wanted!r:.200}")


@dataclass(frozen=True)
class Target:
    """The subject's figure is at most `factor` times the best rival's, plus `allowance`.

    With no rivals, every run must stay within the allowance.
    """

    text: str
    subject: str
    rivals: tuple[str, ...] = ()
    factor: float = 1
    allowance: float = 0
    figure: str = "time"


def faster(subject: str, times: float, *rivals: str) -> Target:
    rival = rivals[0] if len(rivals) == 1 else "the fastest peer"
    text = f"faster than {rival}" if times == 1 else f"{times:g}× as fast as {rival}"
    return Target(text, subject, rivals, 1 / times)


def within(subject: str, factor: float, rival: str, figure: str = "time") -> Target:
    return Target(f"{figure} within {factor:g}× of {rival}", subject, (rival,), factor, 0, figure)


def at_most(subject: str, figure: str, limit: float) -> Target:
    return Target(f"{figure} at most {show(figure, limit)}", subject, (), 0, limit, figure)


def linear(usual: str, tenfold: str, figure: str = "time") -> Target:
    """Ten times the work takes at most 1.3 times as long for each unit of it."""
    return within(tenfold, 13, usual, figure)


@dataclass
class Contest:
    title: str
    contestants: dict[str, Measure] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    runs: int = 5
    # A contestant takes no further turn once it has used this many seconds.
    budget: float = 3


@dataclass
class Outcome:
    samples: list[Sample] = field(default_factory=list)
    # The limits at which runs were cut off.
    cut_off: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    spent: float = 0

    def values(self, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples if figure in sample]


def take_turns(
    contest: Contest,
    runs: int | None,
    only: str,
    tidy: Callable[[], AbstractContextManager[None]],
) -> dict[str, Outcome]:
    """Given `runs`, the budget does not apply. Each turn happens inside `tidy()`."""
    outcomes = {name: Outcome() for name in contest.contestants if re.search(only, name)}
    for turn in range(runs or contest.runs):
        # Whoever follows a heavy contestant finds cold caches, so the order alternates.
        for name in reversed(outcomes) if turn % 2 else outcomes:
            outcome = outcomes[name]
            if len(outcome.errors) >= 2 or (outcome.spent > contest.budget and not runs):
                continue
            start = time.monotonic()
            try:
                with tidy():
                    outcome.samples.append(contest.contestants[name]())
            except TooSlowError as slow:
                outcome.cut_off.append(slow.seconds)
            except FAILURES as failure:
                outcome.errors.append(describe(failure))
            outcome.spent += time.monotonic() - start
    return outcomes


@dataclass(frozen=True)
class Verdict:
    subject: str
    target: str
    measured: str
    met: bool


def judge(target: Target, outcomes: dict[str, Outcome]) -> Verdict | None:
    """None if one of its contestants was left out."""
    if not outcomes.keys() >= {target.subject, *target.rivals}:
        return None
    subject = outcomes[target.subject]
    values = subject.values(target.figure)

    def verdict(measured: str, met: bool = False) -> Verdict:
        return Verdict(target.subject, target.text, measured, met)

    if subject.errors or subject.cut_off:
        return verdict("a run failed" if subject.errors else "a run was cut off")
    if not target.rivals:
        return verdict(show(target.figure, max(values)), max(values) <= target.allowance)

    best, bound = math.inf, ""
    for name in target.rivals:
        theirs = outcomes[name].values(target.figure)
        if not theirs and not outcomes[name].cut_off:
            return verdict(f"{name} failed")
        if (value := statistics.median(theirs or outcomes[name].cut_off)) < best:
            best, bound = value, "" if theirs else "over "
    ours = statistics.median(values)
    limit = target.factor * best + target.allowance
    if target.allowance or not (ours and best):
        measured = f"{show(target.figure, ours)} of {show(target.figure, limit)}"
    elif target.factor <= 1:
        measured = f"{bound}{best / ours:.3g}×"
    else:
        measured = f"{ours / best:.3g}×"
    return verdict(measured, ours <= limit)
