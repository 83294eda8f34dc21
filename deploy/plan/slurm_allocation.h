#pragma once

#include "absl/status/statusor.h"
#include "deploy/plan/allocation.h"

namespace muster {

// Does the work of FindAllocation() for a process that has SLURM_JOB_NODELIST. The tasks go where a
// plain srun would put them.
absl::StatusOr<Allocation> FindSlurmAllocation(const LauncherEnv& environment);

}  // namespace muster
