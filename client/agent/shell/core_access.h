#pragma once

#include <functional>

#include "client/agent/core/agent_core.h"

namespace muster {

// Returns the core, ready for an event: its time is set, and its effects will be applied before the
// loop next waits. Call it only on the loop's thread.
using CoreAccess = std::function<AgentCore&()>;

}  // namespace muster
