// The limits of this process's control group, in version 1 or 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// Returns the paths of a controller's file, named as in version 1 and 2, from this process's group
// up to the root. A container may see only some of them.
std::vector<std::string> CgroupFiles(absl::string_view controller, absl::string_view version1,
                                     absl::string_view version2);

// Returns the lowest limit, in bytes, on the group or above it.
std::optional<int64_t> CgroupMemoryLimit();
// Returns how many CPUs the lowest quota on the group or above it can keep busy: at least one.
std::optional<int> CgroupCpuQuota();

}  // namespace muster
