#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

// Reads a time as kubectl and journalctl take it: "10m", "-10m" or "10m ago"; "now",
// "today" or "yesterday"; "14:30[:00]", which is today; "2024-05-01[ 14:30[:00]]";
// RFC 3339; or "@" and seconds since 1970. Without an offset it is in `zone`.
absl::StatusOr<absl::Time> ParseSince(absl::string_view text, absl::Time now, absl::TimeZone zone);

}  // namespace muster
