"""Reads what the training scripts in docs/examples print."""

import re


def assert_one_world(output: str, size: int) -> None:
    """Ranks 0 to size-1 each finished once, in a world of that size, with the same weights."""
    # No anchors: a nested launcher lets its processes' lines run into each other.
    reports = re.findall(r"rank (\d+) of (\d+) weights ([0-9a-f.]+)", output)
    assert sorted(int(rank) for rank, _, _ in reports) == list(range(size)), output
    assert {(int(world), weights) for _, world, weights in reports} == {(size, reports[0][2])}
