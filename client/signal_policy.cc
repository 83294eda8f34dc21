#include "client/signal_policy.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/signals.h"

namespace muster {
namespace {

constexpr std::array kStopSignals = {SIGTERM, SIGINT, SIGHUP};

// Signals that arrive within this time are one request: `timeout` signals both its child and its
// process group, and a closing session sends SIGTERM with SIGHUP. Two Ctrl-Cs are always two.
constexpr absl::Duration kSameRequestWindow = absl::Milliseconds(50);

}  // namespace

std::vector<int> HeededStopSignals(const std::function<bool(int)>& is_ignored) {
  std::vector<int> signals(kStopSignals.begin(), kStopSignals.end());
  std::erase_if(signals, is_ignored);
  return signals;
}

std::string SignalPolicy::Decision::ToString() const {
  constexpr std::array kVerbs = {"ignore the repeated ", "relay ",     "stop with ", "kill on ",
                                 "abandon on ",          "give up on "};
  return absl::StrCat(kVerbs.at(static_cast<size_t>(action)), SignalName(signal));
}

std::vector<int> SignalPolicy::HeededSignals(const std::function<bool(int)>& is_ignored) const {
  std::vector<int> signals = HeededStopSignals(is_ignored);
  signals.insert(signals.end(), {SIGUSR1, SIGUSR2});
  for (const auto& [from, to] : mapping_) signals.push_back(from);
  std::erase_if(signals, is_ignored);
  return signals;
}

SignalPolicy::Decision SignalPolicy::Decide(int received, absl::Time now) {
  const int signal = mapping_.contains(received) ? mapping_.at(received) : received;
  const bool skips_grace = signal == SIGKILL;
  if (std::ranges::count(kStopSignals, signal) == 0 && !skips_grace) {
    return {Action::kRelay, signal};
  }
  if (received != SIGINT && !skips_grace && now < last_request_at_ + kSameRequestWindow) {
    return {Action::kIgnore, signal};
  }
  last_request_at_ = now;

  if (stop_signal_ == 0) {
    stop_signal_ = signal;
  } else if (received == SIGINT) {
    const Action next = static_cast<Action>(static_cast<int>(level_) + 1);
    level_ = std::min(next, Action::kGiveUp);
  }
  if (skips_grace) level_ = std::max(level_, Action::kKill);
  return {level_, signal};
}

}  // namespace muster
