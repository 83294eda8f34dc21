// Finds the scripts that a job's commands run on this host, and tells their versions apart.
#pragma once

#include "client/agent/plan.pb.h"
#include "deploy/code/code.pb.h"

namespace muster {

// Returns the scripts and Python modules that the commands name, also behind wrappers, behind
// launchers such as torchrun, and inside shell scripts. Roles that may not run on the plan's host
// are left out. So is whatever is in doubt, such as a script that an earlier command may replace.
// This reads files, and blocks.
Scripts FindScripts(const AgentPlan& plan);

}  // namespace muster
