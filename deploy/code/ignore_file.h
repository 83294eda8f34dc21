#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

inline constexpr char kIgnoreFile[] = ".musterignore";

// Returns the rules of a file such as .gitignore, without comments and blank lines. A file that is
// not there has none.
absl::StatusOr<std::vector<std::string>> ReadIgnoreRules(const std::string& path);

}  // namespace muster
