// Starts one step of a task. Only a keeper may call this: it needs a single thread.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/keeper/file_child.h"

namespace muster {

// What a task's steps (init, command and finalizer) have in common. Init may change `env` and
// `cwd`.
struct SpawnOptions {
  // A zero byte follows each NAME=VALUE.
  std::string env;
  // Where one of these two is empty, the step inherits the keeper's.
  std::string cwd;
  std::vector<int> cpus;
  // This appears in error messages.
  std::string host_name;
  // The program ignores SIGTERM from its first instruction on.
  bool ignore_sigterm = false;
  // The program is no part of the task. It stays in the caller's process group, and has `input` as
  // its stdout and stderr too.
  bool aside = false;
  // If this is set, the step's process calls it first, to make the files that the program needs.
  std::function<absl::Status(FileChild::Announce announce)> prepare;
};

// Appends to SpawnOptions::env. As in exec(), a zero byte would end the variable.
void AppendVariable(std::string& env, absl::string_view name, absl::string_view value);

// A slot's steps share its pipes, and a program such as ssh may have left them non-blocking.
void MakeOutputBlocking();

// Begins to run `argv`, found by the PATH in `options`, as the leader of a new process group with
// no signal blocked. It has the caller's standard descriptors, but for `input` if that is given.
//
// The program runs once the child's work is over with an empty result. That result is NOT_FOUND if
// the program or the directory is missing.
absl::StatusOr<FileChild> Spawn(const std::vector<std::string>& argv, const SpawnOptions& options,
                                int input = -1);

}  // namespace muster
