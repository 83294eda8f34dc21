#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/agent/host/cpu_locks.h"
#include "client/agent/host/gpu_locks.h"
#include "client/agent/host/inventory.h"
#include "muster/v1/agent.pb.h"

namespace muster {

// A host's GPUs and CPUs as one job sees them, and the job's locks on them. The GPUs and their ids
// are fixed when it is made; Update() changes only their state. Nothing here runs nvidia-smi. It is
// not thread-safe.
class Devices {
 public:
  Devices() = default;
  explicit Devices(std::vector<Gpu> gpus, GpuLocks::Owner owner = {})
      : gpus_(std::move(gpus)), gpu_locks_(std::move(owner)) {}

  // A job that waits for what others have sets these two. With the first, a placement that has any
  // task here takes every GPU. With the second, the CPUs that other jobs hold are not offered.
  bool all_gpus_or_none = false;
  bool waits_for_cpus = false;

  int count() const { return static_cast<int>(gpus_.size()); }
  const std::vector<Gpu>& gpus() const { return gpus_; }
  // A GPU that another job has locked is busy, even before it is used.
  v1::Inventory Inventory() const;
  // Returns the names of the GPUs and CPUs that the job may wait for, and that other jobs have
  // locked. It is cheap.
  std::set<std::string> LockedByOthers() const;
  // For each GPU whose id CUDA might take for another GPU, returns what a mask must hold instead.
  std::map<std::string, std::string> MaskEntries() const;
  // Returns the UUIDs of the GPUs that are the task's. Where the job holds them all, that is the
  // one which its local rank numbers.
  std::vector<std::string> UuidsOf(const v1::Assignment& task) const;
  // These return a clause for each GPU that is unusable, and for each that a process is using.
  std::vector<std::string> DescribeUnusable() const { return Describe(/*unusable=*/true); }
  std::vector<std::string> DescribeInUse() const { return Describe(/*unusable=*/false); }

  // Takes in a new result of ListGpus() for the whole host. While `tasks_may_run`, what it says of
  // the GPUs that this job holds is passed over.
  void Update(const absl::StatusOr<std::vector<Gpu>>& survey, bool tasks_may_run);
  // Whether a GPU that this job has kept from its last attempt, and is to use again, is in use.
  bool KeptGpuIsInUse(const v1::Placement& placement) const;

  // Holds just the GPUs that `placement` names. If one of them is not free, it takes no new one
  // and returns false.
  bool HoldGpus(const v1::Placement& placement);
  // Holds every GPU from now on, whether or not a process is using it. Fails, naming the GPUs,
  // if any is unusable or another job's. It may be called again after Update().
  absl::Status HoldAllGpus();
  // Holds just the CPUs that `placement` names. Returns those that another job has.
  std::vector<int> HoldCpus(const v1::Placement& placement);

 private:
  bool IsAssigned(const Gpu& gpu, const v1::Placement& placement) const;
  std::vector<std::string> Describe(bool unusable) const;

  std::vector<Gpu> gpus_;
  GpuLocks gpu_locks_;
  CpuLocks cpu_locks_;
  bool holds_all_gpus_ = false;
};

// Returns the most tasks of `shape` that a host with `inventory` could ever run at once.
int MostTasks(const v1::Shape& shape, const v1::Inventory& inventory);

}  // namespace muster
