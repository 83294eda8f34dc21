#include "client/keeper/shell.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "client/keeper/memory_file.h"
#include "proto/limits.h"

namespace muster {
namespace {

std::string ContentOf(const Fd& file) {
  lseek(file.get(), 0, SEEK_SET);
  // The callers take an empty file for one that the shell never wrote, and tell the user so.
  return ReadAll(file.get(), 64 * kMiB).value_or("");
}

}  // namespace

std::vector<std::string> ShellArgv(std::string script) {
  if (access("/bin/bash", X_OK) != 0) return {"/bin/sh", "-c", std::move(script)};
  // Without --norc, bash reads ~/.bashrc when it finds itself under sshd.
  return {"/bin/bash", "--norc", "-c", std::move(script)};
}

std::string InitAdvice(std::span<const std::string> commands) {
  const auto sets_up_conda = [](const std::string& command) {
    return absl::StrContains(command, "conda.sh") || absl::StrContains(command, "hook");
  };
  if (!absl::StrContains(commands.back(), "conda activate") ||
      std::ranges::any_of(commands, sets_up_conda)) {
    return "";
  }
  return "init does not read ~/.bashrc, so first source etc/profile.d/conda.sh of conda's "
         "installation";
}

absl::StatusOr<InitShell> InitShell::Make(const std::vector<std::string>& commands) {
  InitShell shell;
  ASSIGN_OR_RETURN(shell.progress_, MakeMemoryFile("init"));
  ASSIGN_OR_RETURN(shell.exports_, MakeMemoryFile("exports"));

  // The trap covers a command that calls `exit`, and the last line one that sets a
  // trap of its own. The redirections of stderr keep `set -x` to the user's commands.
  const std::string exports = MemoryFilePath(shell.exports_);
  const std::string save =
      absl::StrCat("{ [ -s ", exports, " ] || /usr/bin/env -0 >|", exports, "; } 2>/dev/null");
  std::string script = absl::StrCat("__muster_code=0; trap '", save, "' EXIT; ");
  for (size_t i = 0; i < commands.size(); ++i) {
    absl::StrAppend(&script, "if { [ $__muster_code = 0 ] && echo ", i + 1, " >|",
                    MemoryFilePath(shell.progress_), "; } 2>/dev/null; then eval ",
                    ShellQuote(commands[i]), "; { __muster_code=$?; } 2>/dev/null; fi; ");
  }
  absl::StrAppend(&script, "{ set +x; } 2>/dev/null; ", save, "; exit $__muster_code");
  shell.argv_ = ShellArgv(std::move(script));
  return shell;
}

size_t InitShell::CommandsBegun() const {
  size_t begun = 0;
  return absl::SimpleAtoi(ContentOf(progress_), &begun) ? begun : 0;
}

bool InitShell::ImportExports(SpawnOptions& options) const {
  const std::string exports = ContentOf(exports_);
  if (exports.empty() || exports.back() != '\0') return false;
  // The shell keeps these about itself.
  const auto is_shells_own = [](absl::string_view variable) {
    return absl::StartsWith(variable, "_=") || absl::StartsWith(variable, "SHLVL=") ||
           absl::StartsWith(variable, "__muster_");
  };
  const std::string before = std::exchange(options.env, "");
  const auto keep = [&](absl::string_view variable) {
    options.env.append(variable.data(), variable.size()) += '\0';
  };
  for (const absl::string_view variable : absl::StrSplit(before, '\0')) {
    if (is_shells_own(variable)) keep(variable);
  }
  for (absl::string_view variable : absl::StrSplit(exports, '\0', absl::SkipEmpty())) {
    if (!is_shells_own(variable)) keep(variable);
    if (absl::ConsumePrefix(&variable, "PWD=")) options.cwd = std::string(variable);
  }
  return true;
}

}  // namespace muster
