#!/usr/bin/env bash
# sanitize.sh [CHECK...]: runs all these checks, or those named. See docs/testing.md.
#   unit     the unit tests, under the address and undefined-behaviour sanitizers
#   e2e      the end-to-end tests, under the same
#   threads  the unit tests that do not start gRPC, under the thread sanitizer
#   fuzz     each libFuzzer target for $FUZZ_SECONDS, from the random seed $FUZZ_SEED
set -euo pipefail
cd "$(dirname "$0")/.."

# ThreadSanitizer cannot see into the prebuilt gRPC, and reports races that are not there.
without_grpc=(base logs server agent launch watch)

# build SANITIZER TARGET...: builds in build-SANITIZER, and makes that the build to test.
build() {
  export MUSTER_BUILD=build-$1
  cmake -S . -B "$MUSTER_BUILD" -G Ninja -DMUSTER_SANITIZE="$1" -DMUSTER_STATIC=OFF \
    -DMUSTER_WERROR=ON -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ >/dev/null &&
    tools/build.sh "${@:2}"
}

run_unit_tests() {
  MUSTER_SEEDS=${MUSTER_SEEDS:-100} ctest --test-dir "$MUSTER_BUILD" --output-on-failure \
    --no-tests=error --parallel "$(nproc)" "$@"
}

check_unit() {
  build address unit_tests && run_unit_tests
}

# Agents and keepers have no stderr that a test reads, so their reports go to files. The binary
# ends by _exit, which leaves nothing for the leak checker to do.
check_e2e() {
  local reports=$PWD/build-address/reports
  build address all && rm -rf "$reports" && mkdir -m 1777 "$reports" &&
    ASAN_OPTIONS+=:log_path=$reports/asan:detect_leaks=0 UBSAN_OPTIONS+=:log_path=$reports/ubsan \
      /usr/bin/python3 -B -m pytest -q -n 4 -m 'not release_build' tests/e2e &&
    ! grep -r . "$reports"
}

check_threads() {
  local names="${without_grpc[*]}"
  build thread "${without_grpc[@]/%/_test}" && run_unit_tests -R "^(${names// /|})$"
}

fuzz_one() {
  local corpus=$MUSTER_BUILD/corpus/$1
  mkdir -p "$corpus"
  case $1 in
    job_file) cp docs/examples/*.yaml "$corpus" ;;
    ticket) cp tests/fixtures/*/*.ticket "$corpus" ;;
  esac
  MUSTER_FUZZ=$1 "$MUSTER_BUILD/fuzz" "$corpus" -seed="${FUZZ_SEED:-1}" -timeout=30 \
    -max_total_time="${FUZZ_SECONDS:-30}" -artifact_prefix="$corpus-" 2>"$corpus.log" ||
    { tail -n 60 "$corpus.log" && return 1; }
  echo "$1: $(tail -n 1 "$corpus.log")"
}

check_fuzz() {
  local target targets status=0
  build address fuzz && targets=$("$MUSTER_BUILD/fuzz" 2>/dev/null) || return
  for target in $targets; do fuzz_one "$target" || status=1; done
  return $status
}

tools/packages.sh build test sanitize
# The prebuilt libraries do not annotate their containers.
export ASAN_OPTIONS=detect_container_overflow=0 UBSAN_OPTIONS=print_stacktrace=1
(($#)) || set -- unit e2e threads fuzz
failed=()
for check; do
  start=$SECONDS
  "check_$check" || failed+=("$check")
  echo "== sanitized $check took $((SECONDS - start)) s"
done
if ((${#failed[@]})); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
