#!/usr/bin/env bash
# order.sh: lists the functions that `muster run` executes in cli/hot_symbols.txt, those of
# the keeper first, for the linker to put together. Needs valgrind and a Release build.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# profile NAME OPTION...: leaves a profile of each process in $work/NAME.*
profile() {
  MUSTER_STATE_DIR=$work/state valgrind -q --tool=callgrind --demangle=no --compress-strings=no \
    --show-below-main=yes --callgrind-out-file="$work/$1.%p" "${@:2}" \
    "${MUSTER_BUILD:-build}/muster.debug" run -n 2 echo </dev/null >/dev/null
}

# The functions that have a cost of their own in those profiles.
executed() {
  awk '/^fn=/ { name = substr($0, 4); sub(/\047.*/, "", name) }
       /^[-+*0-9]/ && previous !~ /^calls=/ && name !~ /^0x/ { print name }
       { previous = $0 }' "$@" | LC_ALL=C sort -u
}

profile forked --zero-before=_Fork
profile whole
mapfile -t keepers < <(grep -l LiveTask "$work"/forked.*)
{ executed "${keepers[@]}" && executed "$work"/whole.*; } | awk '!seen[$0]++' \
  >tools/cli/hot_symbols.txt
