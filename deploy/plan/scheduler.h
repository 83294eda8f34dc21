// What Slurm, Open MPI, Hydra and Kubernetes tell the processes that they start.
#pragma once

#include <optional>
#include <string>

#include "deploy/plan/launcher_env.h"

namespace muster {

// Identifies one process among those that a scheduler started together. What is not known
// is left empty.
struct SchedulerInfo {
  std::optional<int> rank;
  std::optional<int> size;
  // This is the same in all of them, and new for each start, a requeue included.
  std::string run_id;
  // This is the same across the steps of one allocation, and new after a requeue.
  std::string allocation_id;
  // How often the allocation has been requeued.
  int restarts = 0;
  // This is the same in the processes that share a host.
  std::string node_group;
  std::string host_name;
};

// Asks the innermost launcher, which is mpirun if that runs in a Slurm allocation. Under
// Hydra this asks for the run's name on PMI_FD, which works once a process.
SchedulerInfo DetectScheduler(const LauncherEnv& environment);

}  // namespace muster
