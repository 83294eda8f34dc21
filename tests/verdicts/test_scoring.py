"""The corpus's own arithmetic, on which its table rests."""

import dataclasses

import pytest

from verdicts.kind import LINE, MARK, PROGRAMS, Kind, Naming, Trial, all_kinds, nobody
from verdicts.table import table

KIND = Kind("gloo_job.busy_in_collective", shows=[LINE], hides=["boilerplate"])


@pytest.mark.parametrize(
    ("changes", "named", "outcome"),
    [
        ({}, {2}, "right"),
        ({}, {1, 2}, "wrong"),
        ({}, set(), "undecided"),
        ({"naming": Naming.HOPED}, set(), "undecided"),
        ({"naming": Naming.OPTIONAL}, set(), "right"),
        ({"naming": Naming.OPTIONAL}, {1}, "wrong"),
        ({"guilty": nobody}, set(), "right"),
        ({"guilty": nobody}, {2}, "wrong"),
    ],
)
def test_outcome(changes, named, outcome):
    trial = Trial(seed=0, size=4, culprit=2, wrapper="none")
    assert dataclasses.replace(KIND, **changes).outcome(trial, named) == outcome


def test_only_the_marked_line_counts():
    lines = (PROGRAMS / "gloo_job.py").read_text().splitlines()
    (number,) = [n for n in range(1, 10 * len(lines)) if not KIND.flaws(f"gloo_job.py:{n} in f")]
    assert MARK in lines[number - 1]
    assert KIND.flaws(f'File "gloo_job.py", line {number}, boilerplate') == ["has boilerplate"]


def test_every_kind_has_its_own_program_and_rejects_an_empty_verdict():
    kinds = all_kinds()
    assert len({kind.name for kind in kinds}) == len(kinds)
    for kind in kinds:
        file, function = kind.program.split(".")
        assert f"\ndef {function}(" in (PROGRAMS / f"{file}.py").read_text()
        assert kind.flaws("muster: the job failed"), kind.name


def test_the_table_sums_up():
    runs = [("b", "right", True), ("a", "wrong", False), ("b", "undecided", True)]
    rows = table([dict(zip(("kind", "outcome", "shown"), run, strict=True)) for run in runs])
    assert rows[2:] == [
        "| `a` | 1 | 0 | 0 | 1 | 0 |",
        "| `b` | 2 | 1 | 1 | 0 | 2 |",
        "| All 2 kinds | 3 | 1 | 1 | 1 | 2 |",
    ]
