#pragma once

#include <map>
#include <optional>
#include <vector>

#include "client/agent/plan.pb.h"
#include "muster/v1/control.pb.h"

namespace muster {

// What the signals that `run` gets mean for its job.
//
// TERM, INT and HUP stop it. Only INT forces, because it comes from a person, while
// schedulers and shells often repeat the others. The rest are relayed.
class SignalPolicy {
 public:
  explicit SignalPolicy(const AgentPlan& plan)
      : map_(plan.signal_map().begin(), plan.signal_map().end()) {}

  // The signals to take: all with a meaning, but for those inherited as ignored.
  std::vector<int> Taken() const;

  struct Reaction {
    // A signal for the tasks, or 0.
    int relay = 0;
    std::optional<v1::StopJobRequest> stop;
    // Nothing is left to force: wait for the job no longer.
    bool give_up = false;
  };
  Reaction React(int signal);

  // What the first stop was sent as, or 0.
  int stop_signal() const { return stop_signal_; }

 private:
  const std::map<int, int> map_;
  int stop_signal_ = 0;
  int force_ = v1::StopJobRequest::GRACEFUL;
};

}  // namespace muster
