// Refuses a job on several hosts whose tasks would each start a world of their own, through
// torchrun, accelerate launch, deepspeed or mpirun. The error gives a command that makes one world.
//
// It looks through wrappers, shell text and shell scripts that it can read here. It passes whatever
// it cannot judge, and any job with `--framework none`, whose tasks are meant to be independent.
#pragma once

#include "absl/status/status.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/plan.h"

namespace muster {

// The first takes the plan of `run`, and the second that of one `join`.
absl::Status CheckNestedLaunchers(const Plan& plan, const LauncherEnv& environment);
absl::Status CheckNestedLaunchers(const AgentPlan& plan, const LauncherEnv& environment);

}  // namespace muster
