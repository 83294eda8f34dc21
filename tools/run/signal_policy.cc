#include "tools/run/signal_policy.h"

#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/signal_reader.h"
#include "base/signals.h"

namespace muster {

std::vector<int> SignalPolicy::Taken() const {
  std::vector<int> signals = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
  for (const auto& [from, to] : map_) signals.push_back(from);
  std::erase_if(signals, IsIgnored);
  return signals;
}

SignalPolicy::Reaction SignalPolicy::React(int signal) {
  const auto mapped = map_.find(signal);
  const int meant = mapped == map_.end() ? signal : mapped->second;
  if (meant != SIGTERM && meant != SIGINT && meant != SIGHUP && meant != SIGKILL) {
    return {.relay = meant};
  }
  if (stop_signal_ == 0) {
    stop_signal_ = meant;
  } else if (signal == SIGINT) {
    ++force_;
  }
  if (force_ > v1::StopJobRequest::ABANDON) return {.give_up = true};
  if (meant == SIGKILL && force_ == v1::StopJobRequest::GRACEFUL) ++force_;
  v1::StopJobRequest stop;
  stop.set_signal(stop_signal_);
  stop.set_force(static_cast<v1::StopJobRequest::Force>(force_));
  stop.set_reason(absl::StrCat("by ", SignalName(signal)));
  return {.stop = stop};
}

}  // namespace muster
