#pragma once

#include <map>

#include "muster/v1/control.pb.h"
#include "service/core/keys/barriers.h"
#include "service/core/lifecycle/attempt_runner.h"

namespace muster {

// The open GetStacks calls of one attempt. Each waits for a probe of its own.
class StackCalls {
 public:
  explicit StackCalls(JobContext& context) : context_(context) {}

  // Holds the call open, or returns the error with which it is to fail. `runner` must last until
  // Abort().
  absl::Status Begin(const Call& call, const v1::GetStacksRequest& request, AttemptRunner& runner,
                     const Barriers& barriers);
  // Answers the calls whose probes have finished. Call it in each step of the attempt.
  void Step(AttemptRunner& runner);
  // Fails the open calls. Call it before destroying this object or the runner.
  void Abort(const absl::Status& why);

 private:
  struct Waiting {
    Prober::ProbeId probe = 0;
    // Who waits for whom can be told only from the whole job.
    bool whole_job = false;
  };

  JobContext& context_;
  std::map<CallId, Waiting> calls_;
};

}  // namespace muster
