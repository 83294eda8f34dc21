#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them. See docs/testing.md.
set -euo pipefail
cd "$(dirname "$0")/.."
export MUSTER_BUILD=${MUSTER_BUILD:-build}

case "$*" in
  '') all=false ;;
  --all) all=true ;;
  *)
    echo "usage: tools/test.sh [--all]"
    echo "  --all  adds the tests that need root (by sudo) or frameworks from conda-forge"
    [[ $* == -h || $* == --help ]] && exit 0
    exit 2
    ;;
esac

if $all; then
  tools/packages.sh build test cluster interop browser
  tools/environment.sh torch tensorflow kubernetes mpich openmpi py-spy wrappers \
    python3.{9,10,11,12,13,14,14t} >/dev/null
else
  tools/packages.sh build test
fi
tools/build.sh

# Every suite runs, so that one run shows every failure.
failed=()
suite() {
  local name=$1 start=$SECONDS
  shift
  "$@" || failed+=("$name")
  echo "== $name tests took $((SECONDS - start)) s"
}

# Debian's own Python has Debian's packages. Most tests wait more than they compute.
pytest=(/usr/bin/python3 -B -m pytest -q --durations=5)
suite unit ctest --test-dir "$MUSTER_BUILD" --output-on-failure --no-tests=error -j "$(nproc)"
suite e2e "${pytest[@]}" -n 4 tests/e2e -m 'not names_hosts'
if $all; then
  ((EUID == 0)) || pytest=(sudo --preserve-env "HOME=$HOME" "${pytest[@]}")
  suite named-hosts "${pytest[@]}" -n 4 tests/e2e -m names_hosts
  suite cluster "${pytest[@]}" -n 4 tests/cluster
  suite interop "${pytest[@]}" -n 4 tests/interop
  suite verdict "${pytest[@]}" -n 4 tests/verdicts
fi

if ((${#failed[@]})); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
echo "All passed."
