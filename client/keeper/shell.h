// The shell that runs init commands, finalizers and commands written as one string.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "client/keeper/spawn.h"

namespace muster {

// Returns the argv that runs `script`: in bash, since people write `source`, or in sh on a
// host without it.
std::vector<std::string> ShellArgv(std::string script);

// Returns what to do about the failure of the last of these init commands, or nothing.
std::string InitAdvice(std::span<const std::string> commands);

// One shell that runs a task's init commands in order until one fails, and tells
// what they exported. It does so through files in memory, so no variable reaches a
// disk.
class InitShell {
 public:
  static absl::StatusOr<InitShell> Make(const std::vector<std::string>& commands);

  const std::vector<std::string>& argv() const { return argv_; }

  // Call these two once the shell has ended.

  size_t CommandsBegun() const;
  // Copies the shell's last variables and directory into `options`. Returns false if it left none,
  // because it was killed or replaced by `exec`.
  bool ImportExports(SpawnOptions& options) const;

 private:
  InitShell() = default;

  std::vector<std::string> argv_;
  Fd progress_;
  Fd exports_;
};

}  // namespace muster
