// The part of `muster doctor` that runs on each host.
#pragma once

#include "deploy/launch/agent/launcher_link.h"
#include "deploy/launch/launch.pb.h"

namespace muster {

// Looks at this host as the plan's tasks would find it, and sends ProbeMessages until the launcher
// hangs up. `round_trip` is that of the link. Returns the status to exit with.
int ProbeHost(const LaunchRequest& request, absl::Duration round_trip, LauncherLink& link);

}  // namespace muster
