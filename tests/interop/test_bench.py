"""The benchmark tool still runs, and judges rightly. No test here depends on a speed."""

import importlib
import json
import os
from contextlib import nullcontext
from xml.etree import ElementTree

import pytest

from harness import REPOSITORY, environment, need, need_program


@pytest.fixture
def contest(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "tools/bench")
    return importlib.import_module("contest")


def test_rows_run_and_are_reported_again_from_their_file(sandbox, build_dir, tmp_path):
    need(os.geteuid() == 0, "needs root, for the test cluster")
    env = {"MUSTER_BUILD": build_dir, "MUSTER_TEST_CACHE": environment("torch").parent}
    run = REPOSITORY / "tools/bench/run"
    rows = ["mpi-16", "ship-thin", "scale", "core", "keys", "log-queries", "live-jobs"]
    first = sandbox.run(run, "--no-setup", "--quick", "--json", "saved", *rows, env=env)
    assert list(json.loads((tmp_path / "saved").read_text())["rows"]) == rows

    assert sandbox.run(run, "--load", "saved", "--plot", "plot.svg").out == first.out
    assert len(ElementTree.parse(tmp_path / "plot.svg").findall("{*}circle")) == 9


@pytest.mark.parametrize(
    "row",
    [
        "hang",
        "straggler",
        "stacks",
        "watch-cost",
        "heartbeats",
        "server-restart",
        "commands",
        "history",
    ],
)
def test_each_contestant_of_a_row_runs(sandbox, build_dir, tmp_path, row):
    need(os.geteuid() == 0, "needs root, for the test cluster")
    need_program("pdsh")
    environment("py-spy")
    env = {"MUSTER_BUILD": build_dir, "MUSTER_TEST_CACHE": environment("torch").parent}
    options = ("--no-setup", "--quick", "--json", "saved")
    sandbox.run(REPOSITORY / "tools/bench/run", *options, row, env=env, timeout=300)
    outcomes = json.loads((tmp_path / "saved").read_text())["rows"][row]["outcomes"]
    assert {len(outcome["samples"]) for outcome in outcomes.values()} == {1}


def test_a_target_is_judged_against_the_fastest_rival(contest):
    def times(*values):
        return contest.Outcome([{"time": value} for value in values])

    outcomes = {
        "us": times(1, 2, 9),
        "near": times(6),
        "far": contest.Outcome(cut_off=[20]),
        "broken": contest.Outcome(errors=["wrong"]),
    }

    def judged(target):
        verdict = contest.judge(target, outcomes)
        return verdict and (verdict.measured, verdict.met)

    assert judged(contest.faster("us", 4, "near", "far")) == ("3×", False)
    assert judged(contest.faster("us", 4, "far")) == ("over 10×", True)
    assert judged(contest.faster("us", 1, "broken")) == ("broken failed", False)
    assert judged(contest.within("near", 2, "us")) == ("3×", False)
    assert judged(contest.at_most("us", "time", 5)) == ("9 s", False)
    assert judged(contest.faster("us", 1, "absent")) is None


def test_a_failing_contestant_does_not_stop_the_others(contest):
    def wrong():
        contest.expect("lines", 1, 2)

    match = contest.Contest("", {"wrong": wrong, "right": lambda: {"time": 1}})
    outcomes = contest.take_turns(match, 3, "", nullcontext)
    assert outcomes["wrong"].errors == ["lines: 1 instead of 2"] * 2
    assert outcomes["right"].values("time") == [1, 1, 1]
