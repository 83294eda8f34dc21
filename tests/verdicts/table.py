"""table.py FILE: prints, as Markdown, the outcomes that test_corpus.py wrote to MUSTER_OUTCOMES."""

import json
import sys


def row(title, runs):
    outcomes = [run["outcome"] for run in runs]
    counts = [outcomes.count(outcome) for outcome in ("right", "undecided", "wrong")]
    cells = [title, len(runs), *counts, sum(run["shown"] for run in runs)]
    return f"| {' | '.join(map(str, cells))} |"


def table(runs):
    kinds = sorted({run["kind"] for run in runs})
    return [
        "| Kind | Runs | Right | Undecided | Wrong | Error or line shown |",
        "| --- | --- | --- | --- | --- | --- |",
        *(row(f"`{kind}`", [run for run in runs if run["kind"] == kind]) for kind in kinds),
        row(f"All {len(kinds)} kinds", runs),
    ]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with open(sys.argv[1]) as file:
        print("\n".join(table([json.loads(line) for line in file])))
