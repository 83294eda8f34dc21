#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "muster/v1/job.pb.h"
#include "tools/cli/dashboard/api.pb.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

// A job's stacks: those of this moment while its tasks run, and otherwise the last that a verdict
// has kept.
class JobStacks {
 public:
  // `task` is the name of one task, or empty for all. It blocks until the hosts have answered.
  // If the server refuses, the views say why.
  static absl::StatusOr<JobStacks> Read(const Locator& locator, const v1::JobStatus& job,
                                        const std::string& task);

  // Returns what `muster stacks` prints of the groups that hold `task`, or of all if that is empty.
  dashboard::StacksView View(const std::string& task) const;

 private:
  static JobStacks Stored(const v1::JobStatus& job);

  v1::Stacks stacks_;
  std::string caption_;
  // This is in seconds since 1970, or 0 for stacks that a verdict has kept.
  double read_at_ = 0;
};

}  // namespace muster
