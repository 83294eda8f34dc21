// Which tasks of a job deserve a look.
#pragma once

#include <string>
#include <vector>

#include "muster/v1/job.pb.h"

namespace muster {

struct Oddity {
  // In the order in which they are shown.
  enum Level { kAtFault, kFailed, kSuspect, kNone };
  Level level = kNone;
  // Such as "silent for 5m".
  std::string why;
};

// One for each of the job's tasks. A task is suspect if it is unlike most of its
// role: in an earlier phase, ended while they run, or silent or idle while they
// print and work. Linear in the tasks.
std::vector<Oddity> FindOddities(const v1::JobStatus& job);

}  // namespace muster
