#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the virtual machine that tools/test-yama.sh boots.
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
chmod 1777 /tmp
hostname guest
ip link set lo up
echo '127.0.0.1 localhost guest' >/etc/hosts
echo 'ann:x:2001:2001::/tmp:/bin/sh' >/etc/passwd
echo 'ann:x:2001:' >/etc/group
cd /tmp || exit

line=task.py:$(grep -n 'time.sleep' /task.py | cut -d: -f1)
failures=0

as_ann() {
  su ann -c "$*"
}

# check TEXT COMMAND...: reports whether the command succeeds.
check() {
  local text=$1
  shift
  if "$@"; then
    echo "ok: $text"
  else
    echo "FAILED: $text"
    failures=$((failures + 1))
  fi
}

# Waits until a line of the job's output matches, for two minutes at most.
job_prints() {
  for _ in $(seq 120); do
    grep -q "$1" job.log && return
    sleep 1
  done
  return 1
}

# Opening this file takes the same permission as process_vm_readv() and ptrace().
stranger_may_read() {
  as_ann "true </proc/$(cat sleeper.pid)/mem"
}

stranger_is_refused() {
  stranger_may_read 2>&1 | grep 'Permission denied'
}

# stacks_show OPTIONS PATTERN...: `muster stacks` succeeds, and prints all the patterns.
stacks_show() {
  as_ann "muster stacks $1" >stacks.log || return
  cat stacks.log
  shift
  for pattern; do
    grep -q "$pattern" stacks.log || return
  done
}

echo "Linux $(uname -r), $(python3 --version), $(muster --version)"
check "ptrace_scope is set to 1" sysctl -w kernel.yama.ptrace_scope=1
as_ann 'muster run -n 2 -- python3 /task.py' >job.log 2>&1 &
check "the job starts" job_prints 'worker:1. asleep'
check "a process of the same user that is no ancestor is refused" stranger_is_refused
check "the notice names $line" job_prints "no progress for .*worker:1 on [^;]*$line\b"
check "muster stacks shows $line" stacks_show '' "$line\b"
check "muster stacks --native adds the C library's frame" stacks_show --native "$line\b" nanosleep
sysctl -w kernel.yama.ptrace_scope=0
check "it was Yama that refused" stranger_may_read
cat job.log

[ $failures = 0 ] && echo 'All passed.'
poweroff -f
