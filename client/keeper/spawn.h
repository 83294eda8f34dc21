// Starts one step of a task. Only a keeper may call this: it needs a single thread.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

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
};

// Appends to SpawnOptions::env. As in exec(), a zero byte would end the variable.
void AppendVariable(std::string& env, absl::string_view name, absl::string_view value);

// A slot's steps share its pipes, and a program such as ssh may have left them non-blocking.
void MakeOutputBlocking();

// Runs `argv`, found by the PATH in `options`, as the leader of a new process
// group with no signal blocked. It has the caller's standard descriptors, but for
// `input` if that is given. Fails with NOT_FOUND if the program or the directory is missing.
absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& argv, const SpawnOptions& options,
                            int input = -1);

}  // namespace muster
