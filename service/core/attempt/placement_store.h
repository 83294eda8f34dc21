#pragma once

#include "service/core/attempt/attempt.h"

namespace muster {

// Keeps the latest placement on disk. This class alone changes record::Placement.
class PlacementStore {
 public:
  explicit PlacementStore(JobContext& context) : context_(context) {}
  // Returns the stored placement, without late(). Fails if it does not fit the job and its members.
  absl::StatusOr<JobPlacement> Restore(const JobRows& rows, const Roster& roster);

  void Set(const JobPlacement& placement);
  // Adds a sidecar that got its slot after the placement. `task` is its place in Attempt::tasks().
  void AddLate(int task, const Member& member, int slot);
  const auto& late() const { return record_.late(); }

 private:
  JobContext& context_;
  record::Placement record_;
};

}  // namespace muster
