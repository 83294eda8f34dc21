#include "deploy/launch/session/bootstrap.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "deploy/launch/transport/frames.h"
#include "proto/limits.h"

namespace muster {
namespace {

// Some lines of the script need a reason:
// - It traps signals, because Slurm ends a step when the step's first process dies.
// - It clears up after a killed agent in the background, since that lasts as long as the
// finalizers.
// - It links a copy into place, and does not rename it over another, which hosts that share the
//   directory over NFS may be running.
// - It tests that a copy is not empty, because an empty file would run as a script and succeed.
// - It reads all of the binary even if the disk is full, so that no bytes are left on stdin.
// - It looks for another host's copy after making its draft, which has NFS read the directory anew.
// - It prunes only what it can open for writing, and a program that is running cannot be.
constexpr char kBootstrapBody[] = R"sh(
trap : HUP INT TERM USR1 USR2
say() { printf '\n%ssh %s\n' "$mark" "$1"; }
ask() { say "$1"; read -r answer && [ "$answer" = continue ] || exit; }
try() {
  [ -x "$1" ] || return
  "$1" agent "$build"
  status=$?
  [ $status -le 128 ] || [ -z "$job" ] || { "$1" agent --clear "$job" "$build" >/dev/null 2>&1 & }
  ask "exited $status"
}
is_own_dir() { [ -d "$1" ] && [ -O "$1" ] && [ ! -L "$1" ]; }
try_cached() {
  for place; do
    is_own_dir "$place" && [ -x "$place/$build/muster" ] || continue
    true 2>/dev/null >"$place/$build/used"
    try "$place/$build/muster"
  done
}
is_this_build() { [ -s "$1" ] && "$1" agent --check "$build"; }
fail() { echo "$1"; exit 1; }
prune() {
  for old in "$1"/*-*; do
    [ "$old" != "$1/$build" ] && [ "$(find "$old/used" -mtime +29)" ] && true >>"$old/muster" &&
      rm -f "$old/muster" "$old/used" "$old"/draft.?????? && rmdir "$old"
  done 2>/dev/null
}
install_in() {
  umask 077
  ulimit -c 0
  mkdir -p "$1" || exit
  is_own_dir "$1" || fail "it is a link, or another user's"
  prune "$1"
  copy=$1/$build/muster
  mkdir -p "${copy%/*}" && draft=$(mktemp "${copy%/*}/draft.XXXXXX") || exit
  trap 'rm -f "$draft"; rmdir "${copy%/*}" 2>/dev/null' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  is_this_build "$copy" >/dev/null 2>&1 && exit
  chmod 700 "$draft" && [ -x "$draft" ] || fail "programs may not run there (noexec)"
  say send_binary >&3
  head -c "$size" | { cat >"$draft" || cat >/dev/null; }
  is_this_build "$draft" || fail "the copy ends with status $?"
  ln "$draft" "$copy" || is_this_build "$copy" || mv -f "$draft" "$copy"
}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/muster
try_cached "$cache"
{ $system || { is_own_dir "${installed%/*}" && [ -O "$installed" ] && [ ! -L "$installed" ]; }; } &&
  try "$installed"
name=muster-cache-$(id -u)
set -- "/tmp/$name" "/var/tmp/$name" "/dev/shm/$name"
try_cached "$@"
[ -d "$HOME" ] && set -- "$cache" "$@"
ask "missing_on_platform $(uname -sm)"
try_cached "$@"
for directory; do
  { why=$(install_in "$directory" 2>&1); } 3>&1 && try_cached "$directory"
  say "unusable_directory $directory: $why"
done
exit 1
)sh";

}  // namespace

std::string BootstrapScript(const OwnBinary& binary, const std::string& job_id, bool debug) {
  // Anywhere else, another user may have put a program at the same path.
  const bool system =
      absl::StartsWith(binary.path, "/usr/") || absl::StartsWith(binary.path, "/opt/");
  return absl::StrCat("{ mark=", kFrameMark, " build=", binary.build, " size=", binary.size,
                      " job=", ShellQuote(job_id), " installed=", ShellQuote(binary.path),
                      " system=", system ? "true" : "false", debug ? "; export MUSTER_DEBUG=1" : "",
                      kBootstrapBody, "}\n");
}

std::optional<BootstrapMessage> ParseBootstrapFrame(absl::string_view payload) {
  if (!absl::ConsumePrefix(&payload, "sh ")) return std::nullopt;
  BootstrapMessage message;
  if (absl::ConsumePrefix(&payload, "missing_on_platform ")) {
    message.set_missing_on_platform(std::string(payload));
  } else if (absl::ConsumePrefix(&payload, "unusable_directory ")) {
    message.set_unusable_directory(std::string(payload));
  } else if (payload == "send_binary") {
    message.set_send_binary(true);
  } else {
    int status = 0;
    const bool valid =
        absl::ConsumePrefix(&payload, "exited ") && absl::SimpleAtoi(payload, &status);
    message.set_exited(valid ? status : kExitGaveUp);
  }
  return message;
}

}  // namespace muster
