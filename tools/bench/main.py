"""Runs Muster beside its floors and peers, checks each result, and prints a Markdown report.

The exit status is 1 if a run failed or gave a wrong result. A missed target shows in the report.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import plot
import report
from contest import FAILURES, describe, judge, take_turns
from harness import REPOSITORY
from lab import PROGRAMS, Row, Tools, open_lab
from machine import describe_machine
from rows import ROWS


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:16}{row.summary}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description=__doc__,
        epilog=f"rows:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="the rows to run (all)")
    add("--quick", action="store_true", help="tiny sizes, once: tests the rows, and judges nothing")
    add("--runs", type=int, metavar="N", help="N turns for each contestant, however slow")
    add("--only", default="", metavar="RE", help="only the contestants whose names match")
    add("--json", type=Path, metavar="FILE", help="also save every sample")
    add("--plot", type=Path, metavar="FILE", help="draw the rows scale and core as SVG")
    add("--load", type=Path, metavar="FILE", nargs="+", help="report on saved files; run nothing")
    add("--no-setup", action="store_true", help="install and build nothing")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row '{unknown[0]}'; there are: {', '.join(ROWS)}")
    if args.runs is not None and args.runs < 1:
        parser.error("--runs must be at least 1")
    return args


def script(name: str, *args: str, stdout: Any = sys.stderr) -> str:
    done = subprocess.run([REPOSITORY / "tools" / name, *args], stdout=stdout, text=True)
    if done.returncode:
        raise SystemExit(f"tools/{name} {' '.join(args)} failed")
    return done.stdout


def prepare(setup: bool) -> Tools:
    """Installs and builds as the user, then becomes root, which the test cluster needs."""
    if setup:
        script("packages.sh", "cluster", "bench", "browser")
        script("environment.sh", "torch", "py-spy")
        script("build.sh", *PROGRAMS)
    torch = Path(script("environment.sh", "--find", "torch", stdout=subprocess.PIPE).strip())
    if os.geteuid() != 0:
        again = [str(REPOSITORY / "tools/bench/run"), "--no-setup", *sys.argv[1:]]
        os.execvp("sudo", ["sudo", "--preserve-env", f"MUSTER_TEST_CACHE={torch.parent}", *again])
    build = REPOSITORY / os.environ.get("MUSTER_BUILD", "build")
    if missing := [name for name in PROGRAMS if not (build / name).exists()]:
        raise SystemExit(
            f"{build} lacks {missing[0]}; run without --no-setup, with MUSTER_TESTS on"
        )
    return Tools(build, torch)


def run_row(row: Row, tools: Tools, args: argparse.Namespace) -> dict[str, Any]:
    start = time.monotonic()
    try:
        with open_lab(row, tools, args.quick) as lab:
            contest = row.prepare(lab)
            runs = args.runs or (1 if args.quick else None)
            outcomes = take_turns(contest, runs, args.only, lab.leave_nothing)
    except FAILURES as failure:
        return {"title": row.summary, "error": describe(failure), "outcomes": {}, "targets": []}
    verdicts = [judge(target, outcomes) for target in contest.targets]
    return {
        "title": contest.title,
        "seconds": time.monotonic() - start,
        "outcomes": {name: asdict(outcome) for name, outcome in outcomes.items()},
        "targets": [asdict(verdict) for verdict in verdicts if verdict],
    }


def measure(args: argparse.Namespace) -> dict[str, Any]:
    tools = prepare(not args.no_setup)
    results = {"version": 1, "quick": args.quick, "machine": describe_machine(tools), "rows": {}}
    for name in args.rows or ROWS:
        print(f"{name}...", end=" ", file=sys.stderr, flush=True)
        row = results["rows"][name] = run_row(ROWS[name], tools, args)
        print(f"{row['seconds']:.0f} s" if "seconds" in row else "failed", file=sys.stderr)
        if args.json:  # After each row, so that an interrupted run keeps what it has.
            args.json.write_text(json.dumps(results, indent=1) + "\n")
    return results


def load(files: list[Path], names: list[str]) -> dict[str, Any]:
    """A row in a later file replaces that of an earlier one."""
    try:
        saved = [json.loads(file.read_text()) for file in files]
        rows = {name: row for results in saved for name, row in results["rows"].items()}
    except (OSError, ValueError, KeyError) as error:
        raise SystemExit(f"--load needs files that --json wrote: {error}") from None
    rows = {name: rows[name] for name in names or ROWS if name in rows}
    return saved[-1] | {"rows": rows, "quick": any(results["quick"] for results in saved)}


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    results = load(args.load, args.rows) if args.load else measure(args)
    print(report.markdown(results))
    if args.plot:
        args.plot.write_text(plot.svg(results))
    return 1 if report.failures(results) else 0


if __name__ == "__main__":
    sys.exit(main())
