// The process of an agent that a launcher has started, on its own host or on another.
//
// It exits with 0 if the server knows how the agent ended, whatever the job's verdict. Otherwise it
// first tells the launcher why it ended.
#pragma once

#include "deploy/launch/launch.pb.h"

namespace muster {

// Runs an agent in a fresh fork of the launcher, to which it writes AgentMessages on `fd`.
[[noreturn]] void RunLocalAgent(const LaunchRequest& request, int fd);

// Runs `muster agent`, which talks to its launcher on stdin and stdout.
[[noreturn]] void RunRemoteAgent();

}  // namespace muster
