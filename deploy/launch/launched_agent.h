// An agent that a launcher has started, here or on another host.
#pragma once

#include "deploy/launch/launch.pb.h"
#include "deploy/launch/launcher_link.h"

namespace muster {

// Runs the agent as RunAgent() does, and returns the status to _exit() with. That
// is 0 if the server knows how the agent ended. Otherwise the launcher has been
// told why it did.
int RunLaunchedAgent(const Orders& orders, LauncherLink& link);

// The whole of `muster agent`: takes its orders on stdin, and exits.
[[noreturn]] void ServeLauncher();

}  // namespace muster
