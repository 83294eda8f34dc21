#pragma once

#include "absl/status/statusor.h"
#include "tools/run/run_setup.h"

namespace muster {

// Does all of `muster run` after its options are parsed, and returns the exit status. It forks, so
// the process must have one thread. Threads may still be blocked on return, so _exit() afterwards.
absl::StatusOr<int> RunJob(RunRequest request);

}  // namespace muster
