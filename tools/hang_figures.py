#!/usr/bin/python3
"""Sums up the runs that the suites of hung and of healthy jobs have recorded, as Markdown.

FILE is the one that MUSTER_OUTCOMES named while they ran. See docs/testing.md.
"""

import argparse
import collections
import json
import statistics
from pathlib import Path
from typing import Any

TARGET_SECONDS = 10


def table_row(name: str, runs: list[dict[str, Any]]) -> str:
    outcomes = collections.Counter(run["outcome"] for run in runs)
    cells = [name, str(len(runs)), ", ".join(f"{n} {word}" for word, n in outcomes.most_common())]
    delays = [run["delay"] for run in runs if run["outcome"] == "right" and "delay" in run]
    if delays:
        in_time = sum(delay <= TARGET_SECONDS for delay in delays)
        cells.append(f"{in_time} ({in_time / len(runs):.0%})")
        cells += [f"{statistics.median(delays):.1f} s", f"{max(delays):.1f} s"]
    else:
        cells += ["", "", ""]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    runs = [json.loads(line) for line in parser.parse_args().file.read_text().splitlines()]
    print(f"| Kind | Runs | Outcomes | Right within {TARGET_SECONDS} s | Median | Slowest |")
    print("| --- " * 6 + "|")
    for suite in sorted({run["suite"] for run in runs}):
        of_suite = [run for run in runs if run["suite"] == suite]
        for kind in sorted({run["kind"] for run in of_suite}):
            print(table_row(kind, [run for run in of_suite if run["kind"] == kind]))
        print(table_row(f"**{suite}, in all**", of_suite))


if __name__ == "__main__":
    main()
