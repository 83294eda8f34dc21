// The environment that tasks inherit: the host's own, with the launcher's laid over it.
#pragma once

#include <string>
#include <vector>

#include "base/interfaces.h"
#include "client/agent/task/task_context.h"

namespace muster {

// Returns this process's variables.
Variables OwnVariables();

// Returns `own` with the launcher's variables from `plan`. Those win, except where they name
// network hardware, which differs between hosts: there the host's own value stands, and the
// launcher's is dropped if it names no interface that `list_interfaces` returns. Each drop adds to
// `notices`.
Variables InheritedVariables(const AgentPlan& plan, Variables own,
                             std::vector<InterfaceAddress> (*list_interfaces)(),
                             std::vector<std::string>& notices);

// dash does not pass on a variable whose name is no identifier, such as the BASH_FUNC_module%% in
// which bash exports a function. Call this in a process whose parent is the `sh` that a login shell
// ran, while it has one thread, to get those variables back.
void RestoreVariablesDroppedByShell();

}  // namespace muster
