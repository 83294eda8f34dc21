// Durations and sizes as users type and read them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

// "500ms", "30s", "1h30m", "7d"; a bare number is seconds. Never negative.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);
// Rounded for reading: "12ms", "1.5s", "2m05s", "3h20m", "2d04h".
std::string HumanDuration(absl::Duration duration);

// "512M", "1.5GiB", "8gb"; a bare number is bytes. Every unit is a power of 1024.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);
// "512 B", "1.5 GiB".
std::string HumanBytes(int64_t bytes);

// Times as the protocol carries them: seconds since 1970.
inline double ToSeconds(absl::Time time) { return absl::ToDoubleSeconds(time - absl::UnixEpoch()); }
inline absl::Time FromSeconds(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

}  // namespace muster
