// The ids of the standing server's tickets that have been revoked.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "service/storage/state_dir.h"

namespace muster {

// Fails with DATA_LOSS if the file is damaged. No file means no ids.
absl::StatusOr<std::set<std::string>> ReadRevokedTickets(const StateDir& state);
// Adds an id, and returns once that would survive a power cut. Concurrent callers take turns.
absl::Status StoreRevokedTicket(const StateDir& state, const std::string& id);

}  // namespace muster
