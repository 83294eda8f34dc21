// The part of `muster doctor` that runs on each host.
#pragma once

#include "deploy/launch/launch.pb.h"
#include "deploy/launch/launcher_link.h"

namespace muster {

// Looks at this host as the plan's tasks would find it, and answers the launcher as
// Orders.examine says. Returns the status to exit with.
int ExamineHost(const Orders& orders, LauncherLink& link);

}  // namespace muster
