#pragma once

#include "muster/v1/usage.pb.h"
#include "service/core/lifecycle/lifecycle.h"

namespace muster {

// Keeps a live job's v1::UsageHistory. Every few seconds it reads what the agents last reported of
// the running tasks, which costs O(tasks). The context and the lifecycle must outlive it.
class UsageRecorder {
 public:
  UsageRecorder(JobContext& context, const Lifecycle& lifecycle);

  // Goes on with the history that an earlier server stored, unless that is malformed.
  void Resume(v1::UsageHistory history);
  const v1::UsageHistory& history() const { return history_; }

 private:
  void ScheduleSample();
  void Sample();

  JobContext& context_;
  const Lifecycle& lifecycle_;
  v1::UsageHistory history_;
  Timer timer_{context_.timers};
};

}  // namespace muster
