#!/usr/bin/env bash
# environment.sh NAME...: installs test environments from conda-forge, and prints their directories.
# environment.sh --find NAME: prints the directory of one that is installed, or fails.
#
# They live outside the checkout, so that every clone shares them: in $MUSTER_TEST_CACHE, or else
# in muster-tests under the user's cache directory. One is made again when its list below changes.
set -euo pipefail

# PyTorch and TensorFlow pin different versions of Abseil and Protocol Buffers, so they live apart.
declare -A packages=(
  [torch]='pytorch-cpu>=2.13 lightning accelerate transformers distributed grpcio protobuf tqdm
           pip python-build setuptools wheel'
  [tensorflow]='python=3.12 tensorflow-cpu tensorboard jax jaxlib=*=cpu* setuptools<81'
  [kubernetes]='kubernetes-server kubernetes-client etcd'
  [current]='cxx-compiler cmake ninja pkg-config libgrpc libprotobuf libabseil glog gtest gmock
             yaml-cpp sqlite openssl re2 c-ares zlib zstd xxhash elfutils libevent'
  [mpich]='python=3.12 mpich mpi4py'
  [openmpi]='openmpi'
  [py-spy]='py-spy'
  [wrappers]='conda uv'
  [lint]='ruff=0.16 mypy=2.3'
  [biome]='biome=2.4'
  [python3.9]='python=3.9'
  [python3.10]='python=3.10'
  [python3.11]='python=3.11'
  [python3.12]='python=3.12'
  [python3.13]='python=3.13=*_cp313'
  [python3.14]='python=3.14=*_cp314'
  [python3.14t]='python=3.14=*_cp314t'
)
cache=${MUSTER_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/muster-tests}

fail() {
  echo "environment.sh: $*" >&2
  exit 1
}

# Sets `prefix` and `wanted`.
select_environment() {
  [[ -v packages[$1] ]] || fail "there is no environment '$1'; there are: ${!packages[*]}"
  prefix=$cache/$1
  read -r -d '' -a wanted <<<"${packages[$1]}" || true
}

installed() {
  [[ -f $prefix/packages.txt && $(<"$prefix/packages.txt") == "${wanted[*]}" ]]
}

install() {
  command -v micromamba >/dev/null ||
    fail "micromamba is not on PATH. It is one static binary: see 'Micromamba Installation'" \
      "in Mamba's manual, or run 'conda install -c conda-forge micromamba'"
  echo "Installing $prefix" >&2
  rm -rf "$prefix"
  micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${wanted[@]}" >"$prefix.log" 2>&1 || fail "micromamba failed:"$'\n'"$(tail -n 40 "$prefix.log")"
  echo "${wanted[*]}" >"$prefix/packages.txt"
}

(($#)) || fail "name one or more of: ${!packages[*]}"
if [[ $1 == --find ]]; then
  select_environment "${2:-}"
  installed || fail "$prefix is not installed"
  echo "$prefix"
  exit
fi
mkdir -p "$cache"
for name; do
  select_environment "$name"
  {
    flock 9
    installed || install
  } 9>"$prefix.lock"
  echo "$prefix"
done
