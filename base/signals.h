// Signals by name.
#pragma once

#include <csignal>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// "TERM", "sigterm" or "15".
absl::StatusOr<int> ParseSignal(absl::string_view text);
// "SIGTERM", or "signal 40" for one without a name.
std::string SignalName(int signal);

}  // namespace muster
