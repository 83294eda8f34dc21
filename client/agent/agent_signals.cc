#include "client/agent/agent_signals.h"

#include <csignal>
#include <utility>

namespace muster {
namespace {

// `timeout` signals both its child and its group, and a closing session sends TERM
// with HUP. Neither is a second request. Two Ctrl-Cs always are.
constexpr double kSameRequestS = 0.05;

std::vector<int> HandledSignals(const AgentPlan& plan) {
  std::vector<int> signals = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
  for (const auto& [from, to] : plan.signal_map()) signals.push_back(from);
  std::erase_if(signals, IsIgnored);
  return signals;
}

}  // namespace

bool AsksToLeave(int signal) { return signal == SIGTERM || signal == SIGINT || signal == SIGHUP; }

AgentSignals::AgentSignals(const AgentPlan& plan)
    : mapping_(plan.signal_map().begin(), plan.signal_map().end()),
      signals_(HandledSignals(plan)) {}

void AgentSignals::Watch(Poller& poller) {
  poller.Watch(signals_.fd(), POLLIN, [this] { Read(); });
}

std::vector<int> AgentSignals::Take() { return std::exchange(arrived_, {}); }

void AgentSignals::Read() {
  for (const int received : signals_.Take()) {
    const int signal = mapping_.contains(received) ? mapping_.at(received) : received;
    if (AsksToLeave(signal)) {
      if (received != SIGINT && MonotonicSeconds() < asked_to_leave_at_ + kSameRequestS) continue;
      asked_to_leave_at_ = MonotonicSeconds();
    }
    arrived_.push_back(signal);
  }
}

}  // namespace muster
