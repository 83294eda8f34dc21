#!/usr/bin/env bash
# packages.sh GROUP...: installs those Debian packages of the groups that are missing.
set -euo pipefail

declare -A groups=(
  [build]='g++ cmake ninja-build pkg-config lld grpc-proto libgrpc++-dev protobuf-compiler
           libprotobuf-dev libabsl-dev libgoogle-glog-dev libyaml-cpp-dev
           libsqlite3-dev libssl-dev libre2-dev libc-ares-dev zlib1g-dev liblzma-dev libxxhash-dev
           libdw-dev libbz2-dev libzstd-dev libgtest-dev libgmock-dev
           libevent-dev esbuild node-react node-react-dom node-chart.js'
  [demo]='python3'
  [test]='python3-pytest python3-pytest-timeout python3-pytest-xdist python3-grpcio
          python3-protobuf python3-pyte python3-yaml python3-jsonschema protobuf-compiler-grpc
          procps iproute2 strace git python3-pip python3-setuptools python3-wheel groff-base zsh fish
          python3-dev'
  [cluster]='bindfs nftables openssh-client openssh-server tcsh'
  [interop]='munge slurmctld slurmd slurm-client openmpi-bin mpich libmpich-dev systemd openssl pdsh
             prometheus rsync'
  [browser]='chromium chromium-driver python3-selenium fonts-dejavu-core'
  [bench]='mpich libmpich-dev openmpi-bin pdsh clustershell time rsync git'
  [yama]='qemu-system-x86 busybox-static cpio python3'
  [lint]='clang-format clang-tidy shellcheck git node-typescript node-csstype node-prop-types'
  [sanitize]='clang libclang-rt-dev llvm'
  [ci]='ccache'
)

fail() {
  echo "packages.sh: $*" >&2
  exit 1
}

wanted=()
for group; do
  [[ -v groups[$group] ]] || fail "there is no group '$group'; there are: ${!groups[*]}"
  read -r -d '' -a names <<<"${groups[$group]}" || true
  wanted+=("${names[@]}")
done

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian. Going on as if you had its equivalents of: ${wanted[*]}" >&2
  exit
fi

missing=()
for name in "${wanted[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] ||
    missing+=("$name")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
  command -v sudo >/dev/null || fail "there is no sudo. As root, run: apt-get install ${missing[*]}"
  as_root=(sudo)
fi
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
echo "Installing ${missing[*]}" >&2
# One stale third-party source fails the update, and need not fail the installation.
"${apt[@]}" update || true
"${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null

# The tests run their own Prometheus, and Debian's service would listen on every address.
if [[ " ${missing[*]} " == *' prometheus '* && -d /run/systemd/system ]]; then
  "${as_root[@]}" systemctl disable --now prometheus
fi
