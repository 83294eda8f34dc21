#!/usr/bin/env bash
# Builds Muster, and runs a parameter server and two workers that fit a model.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/packages.sh build demo
tools/build.sh muster

set -x
exec "${MUSTER_BUILD:-build}/muster" run --name demo --role ps=1 --role worker=2 -- \
  python3 docs/examples/parameter_server.py \
  '--ps_hosts={ps_hosts}' '--job_name={job_name}' '--task_index={task_index}'
