#!/usr/bin/env bash
# generate.sh [DIRECTORY]: makes muster/v1 from the .proto files, here or under DIRECTORY.
#
# The result is committed, so that pip needs no protoc. Use Debian 12's: what an old protoc writes
# loads in every later protobuf, but not the other way round.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
output=$(cd "${1:-$here}" && pwd)
cd "$here/../../proto"
protoc --python_out="$output" --pyi_out="$output" muster/v1/*.proto
protoc --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" --grpc_out="$output" \
  muster/v1/service.proto
