// One task from init to finalizer, inside its keeper.
#pragma once

#include "client/keeper/keeper.pb.h"
#include "client/keeper/post.h"

namespace muster {

// Runs init, command and finalizer as `post` demands, and reports each phase.
// Returns when the tree and the task's scratch directory are gone.
void LiveTask(TaskSpec spec, Post& post);

}  // namespace muster
