#!/usr/bin/env bash
# test-release.sh COMMIT: builds that release, and tests its agent, its commands and its Python
# client against this checkout's server, and the other way round.
set -euo pipefail
cd "$(dirname "$0")/.."
(($# == 1)) || { echo "usage: tools/test-release.sh COMMIT" >&2 && exit 2; }

export MUSTER_RELEASE=$PWD/build-release-$1
if [[ ! -d $MUSTER_RELEASE ]]; then
  git rev-parse --verify --quiet "$1^{commit}" >/dev/null || { echo "no commit $1" >&2 && exit 2; }
  git archive --prefix="build-release-$1/" "$1" | tar -x
fi
MUSTER_BUILD=build "$MUSTER_RELEASE/tools/build.sh" muster
tools/packages.sh test
tools/build.sh muster
/usr/bin/python3 -B -m pytest -q tests/release
