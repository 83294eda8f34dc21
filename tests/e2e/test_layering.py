"""The directories depend on each other in one direction only."""

import re

import pytest

from harness import REPOSITORY

# What each may include besides itself. `muster` is the generated protocol.
MAY_INCLUDE = {
    "base": set(),
    "proto": {"base", "muster"},
    "service": {"base", "muster", "proto"},
    "client": {"base", "muster", "proto"},
    "deploy": {"base", "muster", "proto", "client"},
    "tools": {"base", "muster", "proto", "client", "service", "deploy"},
}


def includes(directory):
    """(file, header) for every #include under a directory."""
    files = [path for path in (REPOSITORY / directory).rglob("*") if path.suffix in (".cc", ".h")]
    assert files
    return [
        (str(file.relative_to(REPOSITORY)), header)
        for file in files
        for header in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.M)
    ]


def matching(directory, pattern):
    return [(file, header) for file, header in includes(directory) if re.match(pattern, header)]


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_a_layer_includes_only_those_below_it(layer):
    forbidden = {*MAY_INCLUDE, "muster", "tests", r"\.\."} - MAY_INCLUDE[layer] - {layer}
    assert matching(layer, f"({'|'.join(forbidden)})/") == []


IMPURE = (
    r"grpc|sqlite|sys/|(unistd|fcntl|poll|time|pthread)\.h|"
    r"(thread|mutex|atomic|future|chrono|ctime|random|fstream|filesystem)$|"
    r"absl/(random|synchronization|time/clock)|"
    r"base/(file|random_id|console|clock|event_loop|work_queue|mutex|socket|signal_reader)"
)


def test_the_core_has_no_rpc_threads_disk_clock_or_randomness():
    # This file uses std::seed_seq as a hash that is the same in every process.
    hasher = "service/core/lifecycle/resource_wait.cc"
    assert set(matching("service/core", IMPURE + r"|service/(?!core/)")) <= {(hasher, "random")}
    assert "random_device" not in (REPOSITORY / hasher).read_text()


def test_the_agents_core_has_no_rpc_threads_descriptors_clock_or_randomness():
    pure = r"agent/core/|agent/task/programs|keeper/timeouts|own_verdict|signal_policy|.*\.pb\.h"
    assert matching("client/agent/core", rf"{IMPURE}|client/(?!{pure})") == []


def test_the_keeper_has_no_grpc_and_no_threads():
    unwanted = r"grpc|thread$|pthread"
    assert matching("client/keeper", rf"{unwanted}|client/(?!keeper/|watch/known_frames)") == []
    assert [file for file, _ in matching("client/watch", unwanted) if "known_frames" in file] == []
