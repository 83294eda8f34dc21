// The variables by which srun and mpirun tell a process its place. An agent that one of them starts
// inherits its own place, which is not that of its tasks: a program that believed it would train
// alone. So each such variable is rewritten for the task, or left out. Nothing here does I/O.
#pragma once

#include "absl/strings/string_view.h"
#include "client/agent/task/task_context.h"

namespace muster {

// Whether an agent with these variables runs in a Slurm job. Its tasks need Placement.node_list.
bool IsUnderSlurm(const Variables& inherited);
// Whether its tasks will find a place in Slurm's or Open MPI's variables.
bool HasLauncherVariables(const Variables& inherited);
// Whether the task has the very place that an MPI launcher gave to its agent, if one did.
bool HasAgentsMpiPlace(const TaskContext& context);

// Adds the task's own place under the names of each launcher that started the agent. It replaces
// nothing that is in `variables` already.
void AddLauncherVariables(const TaskContext& context, Variables& variables);
// Whether an inherited variable of this name would be false of the task.
bool IsStaleLauncherVariable(absl::string_view name);

}  // namespace muster
