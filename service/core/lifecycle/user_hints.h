#pragma once

#include "service/core/attempt/attempt.h"
#include "service/core/attempt/job_progress.h"

namespace muster {

// Tells the user what is worth knowing about a running attempt, and decides nothing.
class UserHints {
 public:
  UserHints(JobContext& context, const Attempt& attempt, JobProgress& progress)
      : context_(context), attempt_(attempt), progress_(progress) {}

  void TaskStarted(const Task& task);
  void TaskExited(const Task& task);

 private:
  // Says which tasks the job still waits for, if they have been silent since `finished` exited.
  void ExplainIdling(const Task& finished);

  JobContext& context_;
  const Attempt& attempt_;
  JobProgress& progress_;
  Timer idle_{context_.timers};
  bool explained_ = false;
};

}  // namespace muster
