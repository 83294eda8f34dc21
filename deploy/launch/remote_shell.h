// The programs that reach other hosts: ssh, srun, or the user's own.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "deploy/launch/children.h"
#include "deploy/plan/plan.h"

namespace muster {

// Runs `sh` on the host, reading its stdin.
Invocation RemoteShell(const LaunchSettings& settings, const PlannedHost& host);

// After the shell's `tries`th failure to start, with `complaints` on its stderr:
// about how long to pause before another try, or nothing if that is no use.
std::optional<absl::Duration> RetryPause(absl::string_view complaints, int tries);

// One line for the user: the program's own last words, and the next step where
// that is known.
std::string ExplainShellFailure(const Host& host, absl::string_view complaints, int status);

}  // namespace muster
