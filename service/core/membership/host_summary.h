// A job's hosts in one short line.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// Returns such as "gpu[8-16],login", with the names sorted and each one once. A long list is cut
// short, and ends in "...".
std::string SummarizeHosts(const std::vector<absl::string_view>& names);

}  // namespace muster
