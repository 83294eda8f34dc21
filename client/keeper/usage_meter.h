// What a task's tree uses, and whether that is more memory than it may have.
#pragma once

#include <cstdint>
#include <string>

#include "client/keeper/post.h"
#include "muster/v1/job.pb.h"

namespace muster {

class UsageMeter {
 public:
  // `limit` is in resident bytes; 0 means none.
  UsageMeter(const Post& post, int64_t limit);

  // Sets the memory in use now, and the CPU used since the last sample.
  void Sample(v1::TaskState& state);

  // When CheckLimit() next wants to be called.
  double next_check() const { return next_check_; }
  // Says by how much the limit is exceeded. Empty: it is not, or no check was due.
  std::string CheckLimit();

 private:
  const Post& post_;
  const int64_t limit_;
  double sampled_at_;
  double cpu_s_;
  double next_check_;
};

}  // namespace muster
