// Measures what a task's tree uses, and whether that is more memory than it may have.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/keeper/keeper_context.h"
#include "muster/v1/job.pb.h"

namespace muster {

class UsageMeter {
 public:
  // `limit` is in resident bytes; 0 means none.
  UsageMeter(const KeeperContext& context, int64_t limit);

  // Sets the memory in use now, and the CPU used since the last sample.
  void Sample(v1::TaskState& state);

  // Returns when CheckLimit() should next be called.
  absl::Time next_check() const { return next_check_; }
  // Says by how much the limit is exceeded. The text is empty if it is not, or no check was due.
  std::string CheckLimit();

 private:
  // Returns the tree's resident bytes, with shared pages counted once, as for the limit.
  int64_t MemoryInUse(const std::vector<Process>& tree);

  const KeeperContext& context_;
  const int64_t limit_;
  absl::Time sampled_at_;
  absl::Duration sampled_cpu_time_;
  absl::Time next_check_;
  // By how much the sum of the processes' memory was too high at the last count of shared pages.
  int64_t counted_again_ = 0;
  absl::Time next_count_ = absl::InfinitePast();
};

}  // namespace muster
