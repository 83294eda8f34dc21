// The plan of `muster run`.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/settings.h"

namespace muster {

// Makes the plan. The host files are all that it reads, and it looks no host up.
absl::StatusOr<Plan> PlanRun(const JobSettings& job, const LauncherEnv& environment,
                             bool needs_command);

// Returns a valid name: "resnet" for resnet.yaml, or else "train" for python train.py.
std::string DefaultJobName(const std::string& job_file, const std::vector<std::string>& command);

}  // namespace muster
