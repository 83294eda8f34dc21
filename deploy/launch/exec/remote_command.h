// The far end of `muster exec`: an agent that has one keeper, and no server.
#pragma once

#include "deploy/launch/agent/launcher_link.h"
#include "deploy/launch/launch.pb.h"

namespace muster {

// Runs the plan's one program, sends its output and its end over `link`, and exits. It stops the
// program if the launcher goes away. The process must have one thread.
[[noreturn]] void RunRemoteCommand(const LaunchRequest& request, LauncherLink& link);

}  // namespace muster
