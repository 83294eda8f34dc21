#!/usr/bin/env bash
# sanitize.sh [tests] [fuzz]: builds with the address and undefined-behaviour sanitizers, then runs
# the unit and end-to-end tests, and each libFuzzer target for $FUZZ_SECONDS.
set -euo pipefail
cd "$(dirname "$0")/.."
export MUSTER_BUILD=${MUSTER_BUILD:-build-sanitize}
(($#)) || set -- tests fuzz

tools/packages.sh build test sanitize
cmake -S . -B "$MUSTER_BUILD" -G Ninja -DMUSTER_SANITIZE=ON -DMUSTER_STATIC=OFF \
  -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ >/dev/null
tools/build.sh

# Agents and keepers have no stderr that a test reads, so every report goes to a file. The
# prebuilt libraries do not annotate their containers, and the binary ends by _exit.
reports=$(realpath "$MUSTER_BUILD")/reports
rm -rf "$reports"
mkdir -m 1777 "$reports"
export ASAN_OPTIONS=log_path=$reports/asan:detect_container_overflow=0:detect_leaks=0
export UBSAN_OPTIONS=log_path=$reports/ubsan:print_stacktrace=1

run_tests() {
  ctest --test-dir "$MUSTER_BUILD" --output-on-failure --parallel "$(nproc)" &&
    /usr/bin/python3 -B -m pytest -q -n 4 -m 'not release_build' tests/e2e
}

run_fuzz() {
  local target corpus failed=0
  for target in $("$MUSTER_BUILD/fuzz" 2>/dev/null); do
    corpus=$MUSTER_BUILD/corpus/$target
    mkdir -p "$corpus"
    [[ $target != job_file ]] || cp docs/examples/*.yaml "$corpus"
    MUSTER_FUZZ=$target "$MUSTER_BUILD/fuzz" "$corpus" -max_total_time="${FUZZ_SECONDS:-30}" \
      -timeout=30 -artifact_prefix="$reports/$target-" 2>"$corpus.log" || failed=1
    echo "$target: $(tail -n 1 "$corpus.log")"
  done
  return $failed
}

status=0
[[ " $* " != *' tests '* ]] || run_tests || status=1
[[ " $* " != *' fuzz '* ]] || run_fuzz || status=1
if [[ -n $(ls "$reports") ]]; then
  echo "FAILED: see $reports"
  status=1
fi
exit $status
