"""The core's directories depend on each other in one direction only, as core.h lists them."""

import re

import pytest

from harness import REPOSITORY

CORE = REPOSITORY / "service/core"

# What each may include besides itself.
MAY_INCLUDE = {
    "runtime": set(),
    "placement": set(),
    "membership": {"runtime", "placement"},
    "attempt": {"runtime", "placement", "membership"},
    "watch": {"attempt"},
    "verdict": {"attempt", "watch"},
    "keys": {"runtime", "attempt", "verdict"},
    "lifecycle": {"membership", "attempt", "watch", "verdict"},
    "job": {"runtime", "attempt", "keys", "lifecycle", "watch", "verdict"},
}


@pytest.mark.parametrize("part", sorted(path.name for path in CORE.iterdir() if path.is_dir()))
def test_a_part_includes_only_those_below_it(part):
    text = "".join(file.read_text() for file in (CORE / part).iterdir())
    used = set(re.findall(r'#include "service/core/(\w+)/', text))
    assert used - MAY_INCLUDE[part] == {part}
