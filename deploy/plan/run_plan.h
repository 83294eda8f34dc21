// The plan of `muster run`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/settings.h"

namespace muster {

// Makes the plan. It reads the host files or asks the scheduler, and it looks no host up.
absl::StatusOr<Plan> PlanRun(JobSettings job, const LauncherEnv& environment, bool needs_command);

// Returns a valid name: "resnet" for resnet.yaml, or else "train" for python train.py.
std::string DefaultJobName(const std::string& job_file, const std::vector<std::string>& command);

}  // namespace muster
