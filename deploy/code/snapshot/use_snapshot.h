// Makes a plan's tasks run in a snapshot.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "deploy/code/snapshot/take_snapshot.h"
#include "deploy/plan/launcher_env.h"
#include "deploy/plan/plan.h"

namespace muster {

// Returns the directory for which the snapshot stands on the hosts. That is the launcher's own,
// unless every role has its working directory elsewhere: then it is the first role's.
absl::StatusOr<std::string> SnapshotDestination(const Plan& plan, const LauncherEnv& environment);

// Sets the plan's snapshot, and points at the job's tree whatever pointed into the directory: the
// roles' working directories, arguments that are absolute paths of shipped files, PYTHONPATH, and
// packages that were installed from there with `pip install -e`. An argument such as ../../data
// keeps its meaning.
void UseSnapshot(const TakenSnapshot& taken, const std::string& destination,
                 const std::string& job_id, const LauncherEnv& environment, Plan& plan);

}  // namespace muster
