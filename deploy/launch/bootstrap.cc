#include "deploy/launch/bootstrap.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "deploy/launch/frames.h"

namespace muster {
namespace {

// - Slurm ends a step when its first process dies, hence the trap.
// - A copy is linked into place rather than renamed over another, which hosts
//   that share the directory over NFS may be running.
// - An empty file would run as a script, and succeed.
// - A full disk must not leave the binary's remaining bytes on stdin.
// - Making the draft has NFS look at the directory afresh, so only then is it sure
//   that no other host has made the copy.
// - A program that is running cannot be opened for writing, and so is not pruned.
constexpr char kBootstrapBody[] = R"sh(
trap : HUP INT TERM USR1 USR2
say() { printf '\n%s%s\n' "$mark" "$1"; }
ask() { say "$1"; read -r answer && [ "$answer" = "go on" ] || exit; }
try() { [ -x "$1" ] || return; "$1" agent "$build"; ask "X$?"; }
mine() { [ -d "$1" ] && [ -O "$1" ] && [ ! -L "$1" ]; }
look() {
  for place; do
    mine "$place" && [ -x "$place/$build/muster" ] || continue
    true 2>/dev/null >"$place/$build/used"
    try "$place/$build/muster"
  done
}
fits() { [ -s "$1" ] && "$1" agent --check "$build"; }
fail() { echo "$1"; exit 1; }
prune() {
  for old in "$1"/*-*; do
    [ "$old" != "$1/$build" ] && [ "$(find "$old/used" -mtime +29)" ] && true >>"$old/muster" &&
      rm -f "$old/muster" "$old/used" "$old"/draft.?????? && rmdir "$old"
  done 2>/dev/null
}
keep() {
  umask 077
  ulimit -c 0
  mkdir -p "$1" || exit
  mine "$1" || fail "it is a link, or another user's"
  prune "$1"
  copy=$1/$build/muster
  mkdir -p "${copy%/*}" && draft=$(mktemp "${copy%/*}/draft.XXXXXX") || exit
  trap 'rm -f "$draft"; rmdir "${copy%/*}" 2>/dev/null' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  fits "$copy" >/dev/null 2>&1 && exit
  chmod 700 "$draft" && [ -x "$draft" ] || fail "programs may not run there (noexec)"
  say B >&3
  head -c "$size" | { cat >"$draft" || cat >/dev/null; }
  fits "$draft" || fail "the copy ends with status $?"
  ln "$draft" "$copy" || fits "$copy" || mv -f "$draft" "$copy"
}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/muster
look "$cache"
{ $system || { mine "${installed%/*}" && [ -O "$installed" ] && [ ! -L "$installed" ]; }; } &&
  try "$installed"
name=muster-cache-$(id -u)
set -- "/tmp/$name" "/var/tmp/$name" "/dev/shm/$name"
look "$@"
[ -d "$HOME" ] && set -- "$cache" "$@"
ask "M$(uname -sm)"
look "$@"
for directory; do
  { why=$(keep "$directory" 2>&1); } 3>&1 && look "$directory"
  say "U$directory: $why"
done
exit 1
)sh";

}  // namespace

std::string BootstrapScript(const OwnBinary& binary) {
  // Anywhere else, another user may have put a program at the same path.
  const bool system =
      absl::StartsWith(binary.path, "/usr/") || absl::StartsWith(binary.path, "/opt/");
  return absl::StrCat("{ mark=", kFrameMark, " build=", binary.build, " size=", binary.size,
                      " installed=", ShellQuote(binary.path), " system=", system ? "true" : "false",
                      kBootstrapBody, "}\n");
}

}  // namespace muster
