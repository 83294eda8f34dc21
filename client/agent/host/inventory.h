// What this host has for tasks: CPUs, memory and GPUs.
#pragma once

#include <cstdint>
#include <vector>

#include "client/agent/host/gpus.h"

namespace muster {

// Returns the numbers of the CPUs that this process may use.
std::vector<int> AllowedCpus();
// Returns the host's memory in bytes, or the limit of this process's cgroup if lower.
int64_t UsableMemory();

}  // namespace muster
