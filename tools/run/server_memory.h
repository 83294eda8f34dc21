// The memory budget of a server in this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Reads the value of `serve --memory`.
absl::StatusOr<int64_t> ParseServerMemory(const std::string& text);

// Returns the budget in bytes: `chosen`, or else half of the host's memory, but never more than
// the process's cgroup and resource limits leave room for. Call it before any thread starts.
int64_t SettleServerMemory(std::optional<int64_t> chosen = std::nullopt);

}  // namespace muster
