// Finds the tasks of a job that have failed, or that behave unlike their peers.
#pragma once

#include <string>
#include <vector>

#include "muster/v1/job.pb.h"

namespace muster {

struct TaskAnomaly {
  // The levels are in the order in which tasks are shown.
  enum Level { kAtFault, kFailed, kSuspect, kNone };
  Level level = kNone;
  // Such as "silent for 5m".
  std::string why;
};

// Returns one entry for each of the job's tasks. A task is suspect if it is unlike most of its
// role: in an earlier phase, ended while they run, or silent or idle while they
// print and work. The time is linear in the tasks.
std::vector<TaskAnomaly> FindAnomalies(const v1::JobStatus& job);

// Whether the task's state may be out of date, because its host is silent or its server was killed.
bool IsOutOfTouch(const v1::JobStatus& job, const v1::TaskStatus& task);

}  // namespace muster
