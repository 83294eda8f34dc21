#pragma once

#include "client/agent/plan.pb.h"
#include "deploy/plan/launcher_env.h"

namespace muster {

// By default Open MPI binds each process to one core or socket, and a join's tasks would all
// inherit that. Gives this process mpirun's own CPUs back if the join is alone on its host or runs
// several tasks, unless the user chose the binding. Call it before any thread starts.
void UndoMpirunBinding(const AgentPlan& plan, const LauncherEnv& environment);

}  // namespace muster
