#pragma once

#include <utility>

#include "base/awake_timeout.h"
#include "service/core/attempt/attempt.h"

namespace muster {

// Notices when no worker or service has printed for --stall-timeout. It counts only the time in
// which the server would have heard of output: not its own pauses, and not an outage of a host.
class StallWatch {
 public:
  // All three must outlive it.
  StallWatch(JobContext& context, const Roster& roster, const Attempt& attempt)
      : context_(context), roster_(roster), attempt_(attempt) {}

  // The commands begin to run. It does nothing if the job has no such time-out.
  void Start();
  void NoteOutput(const Task& task);
  // Returns true once, in the step that follows a stall.
  bool TakeStalled() { return std::exchange(stalled_, false); }

 private:
  void Restart();
  bool MayHaveMissedOutput() const;
  void Check();

  JobContext& context_;
  const Roster& roster_;
  const Attempt& attempt_;
  absl::Time quiet_since_;
  AwakeTimeout quiet_;
  bool stalled_ = false;
  Timer timer_{context_.timers};
};

}  // namespace muster
