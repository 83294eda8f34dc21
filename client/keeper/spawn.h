// Starts one step of a task. Only a keeper may call this: it needs a single thread.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// What a task's steps have in common. Init may change the first two.
struct Surroundings {
  // Each NAME=VALUE is followed by a zero byte. One block is far cheaper to pass on than
  // a hundred strings.
  std::string env;
  // Empty: the keeper's own.
  std::string cwd;
  // Empty: the keeper's own.
  std::vector<int> cpus;
  // For messages.
  std::string host_name;
};

// Appends to Surroundings::env. As in exec(), a zero byte would end the variable.
void AppendVariable(std::string& env, absl::string_view name, absl::string_view value);

// Runs `argv`, found by the PATH in `surroundings`, as the leader of a new process
// group with no signal blocked. It has the caller's standard descriptors, but for
// `input` if that is given. NOT_FOUND: the program or the directory is missing.
absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& argv, const Surroundings& surroundings,
                            int input = -1);

}  // namespace muster
