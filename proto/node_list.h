// A job's nodes, in the short forms that Slurm writes.
#pragma once

#include <string>
#include <vector>

namespace muster {

// Returns such as "gpu[08-11,13],login". The order is kept.
std::string FormatNodeList(const std::vector<std::string>& names);
// Returns such as "8(x3),4".
std::string FormatTasksPerNode(const std::vector<int>& counts);

}  // namespace muster
