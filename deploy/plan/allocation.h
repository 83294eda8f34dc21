// The hosts that Slurm, PBS, LSF or Grid Engine has given to the job in which `run` is called.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deploy/plan/host_list.h"
#include "deploy/plan/launcher_env.h"

namespace muster {

// What a Slurm job has on one node, and how a step gets all of it.
struct SlurmNode {
  // This is set in a heterogeneous job.
  std::optional<int> het_group;
  // The value for srun's --gres, such as "gpu:4". It is empty if the job has none there.
  std::string gres;
  // The component's nodes that have other resources, for srun's --exclude. Slurm 22.05 refuses a
  // step if a node that it may use has too few, even when the step names another node.
  std::string unlike_nodes;
  // These are 0 if they are not known.
  int cpus = 0;
  int gpus = 0;
  // What the job asked for, such as SLURM_CPUS_PER_TASK. Tasks get these from their agent, because
  // srun would take them for its own options.
  std::vector<Variable> variables;
};

// How srun would divide a node's GPUs among its tasks.
struct GpuBinding {
  // This is 0 if each task would see them all.
  int gpus_per_task = 0;
  // Whether several tasks would get the same GPU.
  bool shared = false;

  bool operator==(const GpuBinding&) const = default;
};

struct Allocation {
  // It is empty outside an allocation. A host's slots are its share of the job's tasks, or 0 if
  // the job was not asked for a number of tasks.
  std::vector<Host> hosts;
  // The key is the host's name. It is empty unless the scheduler is Slurm.
  std::map<std::string, SlurmNode> slurm_nodes;
  // This is unset if the components of a heterogeneous job differ in it.
  std::optional<GpuBinding> gpu_binding = GpuBinding();
};

// Returns the allocation that this process may use. A task of srun, mpirun or Muster has none,
// since the other tasks share it. Fails, with the reason, if not all of it can be used.
absl::StatusOr<Allocation> FindAllocation(const LauncherEnv& environment);

}  // namespace muster
