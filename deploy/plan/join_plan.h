// The plan of `muster join`.
#pragma once

#include "absl/status/statusor.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/settings.h"

namespace muster {

// Takes what the settings leave open from the scheduler. If neither says how
// large the job is, the plan has no shape, and so can only join an existing job.
absl::StatusOr<AgentPlan> PlanJoin(const JobSettings& job, const LauncherEnv& environment);

}  // namespace muster
