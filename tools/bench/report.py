"""The results as Markdown."""

import statistics
from collections.abc import Iterator
from typing import Any

from contest import Outcome
from units import show


def _table(head: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *lines])


def _cells(outcome: Outcome) -> list[str]:
    """The median and range of a sample's first figure, the runs, and the other medians."""
    runs = [str(len(outcome.samples))] if outcome.samples else []
    runs += [f"{len(outcome.cut_off)} cut off"] if outcome.cut_off else []
    runs += [f"{len(outcome.errors)} failed"] if outcome.errors else []
    if not outcome.samples:
        median = f"over {show('time', min(outcome.cut_off))}" if outcome.cut_off else ""
        return [median, "", ", ".join(runs), ""]
    first, *others = (figure for figure in outcome.samples[0] if figure != "tasks")
    values = outcome.values(first)
    spread = f"{show(first, min(values))} to {show(first, max(values))}" if values[1:] else ""
    also = [f"{name} {show(name, statistics.median(outcome.values(name)))}" for name in others]
    return [show(first, statistics.median(values)), spread, ", ".join(runs), "; ".join(also)]


def _figures(results: dict[str, Any]) -> Iterator[list[str]]:
    for name, row in results["rows"].items():
        work = f"`{name}`: {row['title']}"
        for contestant, outcome in row["outcomes"].items():
            yield [work, contestant, *_cells(Outcome(**outcome))]
            work = ""


def _targets(results: dict[str, Any]) -> Iterator[list[str]]:
    for name, row in results["rows"].items():
        for verdict in row["targets"]:
            word = "" if results["quick"] else "met" if verdict["met"] else "**missed**"
            yield [f"`{name}`", verdict["subject"], verdict["target"], verdict["measured"], word]


def failures(results: dict[str, Any]) -> list[str]:
    found = []
    for name, row in results["rows"].items():
        if "error" in row:
            found.append(f"{name}: {row['error']}")
        # A peer may be too slow to wait for, but not what a target is about.
        subjects = {verdict["subject"] for verdict in row["targets"]}
        for contestant, outcome in row["outcomes"].items():
            if outcome["cut_off"] and contestant in subjects:
                found.append(f"{name}, {contestant}: cut off after {outcome['cut_off'][0]:g} s")
            found += [f"{name}, {contestant}: {error}" for error in outcome["errors"][:1]]
    return found


def markdown(results: dict[str, Any]) -> str:
    parts = [
        "\n".join(f"- {name}: {text}" for name, text in results["machine"].items()),
        _table(["Work", "Contestant", "Median", "Range", "Runs", "Also"], [*_figures(results)]),
        _table(["Row", "Contestant", "Target", "Measured", ""], [*_targets(results)]),
    ]
    if results["quick"]:
        parts.insert(0, "A quick run only tests the rows. Its sizes are too small to judge by.")
    parts += [f"Failed:\n\n```text\n{failure.rstrip()}\n```" for failure in failures(results)]
    return "\n\n".join(parts)
