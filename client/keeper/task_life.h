// One task from init to finalizer, inside its keeper.
#pragma once

#include "client/keeper/keeper.pb.h"
#include "client/keeper/keeper_context.h"
#include "client/keeper/warm/warm_start.h"

namespace muster {

// Runs init, command and finalizer as `context` asks, and reports each phase.
// Returns when the tree is gone.
void RunTask(TaskSpec spec, KeeperContext& context, WarmStart& warm_start);

}  // namespace muster
