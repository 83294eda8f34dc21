#pragma once

#include <string>
#include <vector>

#include "service/core/attempt/attempt.h"

namespace muster {

// Returns what the user should know about the hosts of an attempt that has just been placed: which
// are left out and why, and which are used in spite of a fault. `previous` is the placement of the
// attempt before, and is empty for the first.
std::vector<std::string> DescribeHostChanges(const Roster& roster, const JobPlacement& previous,
                                             const Attempt& attempt);

}  // namespace muster
