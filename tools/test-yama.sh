#!/usr/bin/env bash
# Shows that an ordinary user gets stacks and notices of hangs with kernel.yama.ptrace_scope=1.
#
# It boots Debian's kernel under qemu, with no network device, and runs tests/yama/init.sh there.
# It needs the static binary in $MUSTER_BUILD (build), and root only to install missing packages.
set -euo pipefail
cd "$(dirname "$0")/.."
muster=${MUSTER_BUILD:-build}/muster
cache=${MUSTER_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/muster-tests}

fail() {
  echo "test-yama.sh: $*" >&2
  exit 1
}

[[ -x $muster ]] || fail "there is no $muster: run tools/build.sh, or set MUSTER_BUILD"
tools/packages.sh yama
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The kernel is unpacked, not installed, so this machine's own boot stays as it is.
package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
kernel=$cache/$package.vmlinuz
if [[ ! -f $kernel ]]; then
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
  dpkg -x "$work"/*.deb "$work/kernel"
  install -D -m 644 "$work"/kernel/boot/vmlinuz-* "$kernel"
fi

root=$work/root
mkdir -p "$root"/{bin,dev,etc,proc,sys,tmp}
install /bin/busybox "$muster" "$root/bin"
install tests/yama/init.sh "$root/init"
install -m 644 tests/yama/task.py "$root"
standard_library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
mapfile -t libraries < <(ldd /usr/bin/python3 | grep -o '/[^ ]*')
cp --parents --dereference /usr/bin/python3 "${libraries[@]}" "$root"
tar -c -C / --exclude=test --exclude='config-*' "${standard_library#/}" | tar -x -C "$root"
chmod -R a+rX "$root"
(cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$work/initramfs"

timeout --foreground 900 qemu-system-x86_64 -accel tcg -cpu max -m 1G -nodefaults -nic none \
  -display none -serial stdio -no-reboot -kernel "$kernel" -initrd "$work/initramfs" \
  -append 'console=ttyS0 no_timer_check quiet panic=-1' </dev/null | tee "$work/console"
grep -q '^All passed' "$work/console" || fail "not all checks passed"
