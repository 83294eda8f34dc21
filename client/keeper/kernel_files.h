// Reads small files under /proc and /sys, any of which may be missing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// Returns an empty string if the file cannot be read.
std::string ReadKernelFile(const std::string& path);
// Returns the number on the line that starts with `name` and white space.
std::optional<int64_t> FindCounter(absl::string_view text, absl::string_view name);

}  // namespace muster
