#pragma once

#include "absl/status/statusor.h"
#include "client/client.h"

namespace muster {

// Blocks until the command of every worker and service has started, and none has failed within a
// moment of that. It waits through restarts, and returns false if the job ends first.
absl::StatusOr<bool> AwaitCommands(const Client& job);

}  // namespace muster
