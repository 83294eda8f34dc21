#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"

namespace muster {

// Connects to all the addresses (IP:PORT) at once, and returns for each whether it accepted within
// `timeout`. With `first_only` the caller wants only the first in the list that accepts: once any
// has, those before it get a moment more, and those after it are not awaited. It blocks.
std::vector<bool> ProbePorts(const std::vector<std::string>& addresses, absl::Duration timeout,
                             bool first_only = false);

}  // namespace muster
