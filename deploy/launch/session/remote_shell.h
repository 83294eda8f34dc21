// The programs that reach other hosts: ssh, srun, or the user's own.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "deploy/launch/session/child_processes.h"
#include "deploy/plan/plan.h"

namespace muster {

// Returns the command that runs `sh` on the host, where it reads the command's stdin.
Invocation RemoteShell(const LaunchSettings& settings, const PlannedHost& host);
// Returns that command as a line for diagnostics. It leaves out the arguments of --ssh-command,
// which may hold a password or a token.
std::string DescribeRemoteShell(const Invocation& shell);

// Returns about how long to wait before another try, or nothing if another is no use. The shell has
// failed to start `tries` times, the last time with `errors` on its stderr.
std::optional<absl::Duration> RetryDelay(absl::string_view errors, int tries);

// Returns one line for the user: the end of what the program printed, and the next step if known.
std::string ExplainShellFailure(const Host& host, absl::string_view errors, int status);

}  // namespace muster
