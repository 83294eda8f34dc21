// Asks another program, such as scontrol, a question.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace muster {

struct ProgramResult {
  // As wait() reports it, so 0 means success.
  int wait_status = 0;
  // Its stdout and stderr together.
  std::string output;
};

// Runs argv[0] from PATH, with no input, and blocks until it has ended. Fails with NOT_FOUND if
// there is no such program. After `timeout` it kills the program and fails with DEADLINE_EXCEEDED.
absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& argv,
                                         absl::Duration timeout);

}  // namespace muster
