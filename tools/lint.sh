#!/usr/bin/env bash
# lint.sh [CHECK...]: runs all the checks, or those named: format python page shell tidy.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${MUSTER_BUILD:-build}

# Runs COMMAND on the files, committed or new, that match the patterns before "--".
on_files() {
  local patterns=()
  while [[ $1 != -- ]]; do
    patterns+=("$1")
    shift
  done
  shift
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0r "$@"
}

check_format() {
  on_files '*.cc' '*.h' -- clang-format --dry-run -Werror
}

check_python() {
  local bin status=0
  bin=$(tools/environment.sh lint)/bin || return
  "$bin/ruff" check --output-format concise . || status=1
  "$bin/ruff" format --check --output-format concise . || status=1
  on_files '*.py' ':!tests/' ':!*_pb2*.py' -- "$bin/mypy" || status=1
  return $status
}

# The page's libraries, and their types, are Debian's.
check_page() {
  local bin status=0 page=tools/cli/dashboard/page
  bin=$(tools/environment.sh biome)/bin && tools/packages.sh build || return
  (cd $page && "$bin/biome" ci --error-on-warnings --colors off) || status=1
  tsc --project $page || status=1
  return $status
}

check_shell() {
  on_files '*.sh' '*.sbatch' .ci/run -- shellcheck
}

# Parsing the libraries' headers is most of the cost, so this reads the unity build's few large
# translation units, to which the project's .cc files are headers. Warnings are the compiler's job.
check_tidy() {
  tools/build.sh &&
    run-clang-tidy -quiet -p "$build" -j "$(nproc)" -extra-arg=-w '^(?!.*\.pb\.cc$)'
}

tools/packages.sh lint
(($#)) || set -- format python page shell tidy
failed=()
for check; do
  start=$SECONDS
  "check_$check" || failed+=("$check")
  echo "== $check took $((SECONDS - start)) s"
done
if ((${#failed[@]})); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
