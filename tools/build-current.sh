#!/usr/bin/env bash
# Builds against conda-forge's current gRPC, Protocol Buffers, Abseil and compiler, as shared
# libraries, and runs the unit and end-to-end tests on that build.
set -euo pipefail
cd "$(dirname "$0")/.."
export MUSTER_BUILD=${MUSTER_BUILD:-build-current}

# For the .proto files of gRPC's health and reflection services, and for the tests.
tools/packages.sh build test
prefix=$(tools/environment.sh current)
in_environment=(micromamba run --prefix "$prefix")
"${in_environment[@]}" cmake -S . -B "$MUSTER_BUILD" -G Ninja -DMUSTER_STATIC=OFF \
  "-DCMAKE_PREFIX_PATH=$prefix" -DGRPC_PROTO_DIR=/usr/share/grpc-proto
"${in_environment[@]}" cmake --build "$MUSTER_BUILD" --parallel "$(nproc)"
"${in_environment[@]}" ctest --test-dir "$MUSTER_BUILD" --output-on-failure --parallel "$(nproc)"
/usr/bin/python3 -B -m pytest -q -n 4 -m 'not release_build' tests/e2e
