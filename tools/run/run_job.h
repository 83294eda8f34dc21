#pragma once

#include "absl/status/statusor.h"
#include "tools/run/launch.h"

namespace muster {

// All of `muster run` after its options. Returns the exit status. It forks and
// leaves threads behind, so call it with one thread and _exit() afterwards.
absl::StatusOr<int> RunJob(RunRequest request);

}  // namespace muster
