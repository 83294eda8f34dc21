#!/usr/bin/env bash
# build.sh [TARGET...]: installs what the build needs, and builds in $MUSTER_BUILD or build/.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${MUSTER_BUILD:-build}

tools/packages.sh build
[[ -f $build/build.ninja || -f $build/Makefile ]] || cmake -S . -B "$build" -G Ninja

# A compiler takes up to 1.5 GiB here, so a small machine may not afford one for each core.
affordable=$(awk '/^MemAvailable/ { print int($2 / 1500000) + ($2 < 1500000) }' /proc/meminfo)
cores=$(nproc)
cmake --build "$build" --parallel $((cores < affordable ? cores : affordable)) --target "${@:-all}"
