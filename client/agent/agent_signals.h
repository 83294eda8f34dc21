// The signals that an agent acts on, read in its loop.
#pragma once

#include <map>
#include <vector>

#include "base/signal_reader.h"
#include "client/agent/plan.pb.h"
#include "client/keeper/poller.h"

namespace muster {

// SIGTERM, SIGINT and SIGHUP ask an agent to leave. It relays any other.
bool AsksToLeave(int signal);

class AgentSignals {
 public:
  // Blocks those three, SIGUSR1, SIGUSR2 and the plan's mapped ones, except any that
  // is ignored. Make it before any thread.
  explicit AgentSignals(const AgentPlan& plan);

  void Watch(Poller& poller);
  // Those that have come, after mapping.
  std::vector<int> Take();

 private:
  void Read();

  const std::map<int, int> mapping_;
  const SignalReader signals_;
  std::vector<int> arrived_;
  double asked_to_leave_at_ = -kNever;
};

}  // namespace muster
