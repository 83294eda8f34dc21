// The part of PMI-1's wire protocol that tells one run of mpiexec from the next.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Asks the launcher on the socket `fd` for the name of the run's key space, and
// then sends "finalize", so that it does not treat this process's exit as a
// crash. It waits at most 10 seconds for each answer.
absl::StatusOr<std::string> AskPmiRunName(int fd);

}  // namespace muster
