#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"

namespace muster {

// Returns the signals that ask a process to stop: SIGTERM, SIGINT and SIGHUP, less those that it
// inherited as ignored, as it does SIGHUP under nohup. Outside tests, pass IsIgnored.
std::vector<int> HeededStopSignals(const std::function<bool(int signal)>& is_ignored);

// Decides what each signal means to the process that receives it, which is `muster run` or an
// agent. It does no I/O and reads no clock. It is not thread-safe.
//
// A signal is first translated as --map-signal says. SIGTERM, SIGINT and SIGHUP then ask the
// process to stop its tasks, and SIGKILL to do so with no grace. Any other signal is relayed to
// them. Only Ctrl-C escalates a stop, because it comes from a person, whereas schedulers and shells
// often repeat the other signals.
class SignalPolicy {
 public:
  // The actions from kStop on are in the order in which they escalate.
  enum class Action {
    kIgnore,   // The signal belongs to a request that was just made.
    kRelay,    // Pass the signal on to the tasks.
    kStop,     // Send the tasks the signal, and give them their grace.
    kKill,     // Kill the tasks, but run their finalizers.
    kAbandon,  // Kill the finalizers too.
    kGiveUp,   // Return without waiting for the job. An agent takes it for kAbandon.
  };

  struct Decision {
    Action action = Action::kIgnore;
    // The signal after translation.
    int signal = 0;

    bool asks_to_stop() const { return action >= Action::kStop; }
    // Returns a phrase for diagnostics, such as "relay SIGUSR1".
    std::string ToString() const;
  };

  // `mapping` says which signal is to be treated as which other.
  explicit SignalPolicy(std::map<int, int> mapping) : mapping_(std::move(mapping)) {}

  // Returns the signals that the process should block and read: those that stop it, and of SIGUSR1,
  // SIGUSR2 and the mapped ones those that it does not ignore.
  std::vector<int> HeededSignals(const std::function<bool(int signal)>& is_ignored) const;

  // Call it once for each signal that arrives. `now` is on a monotonic clock. A request that does
  // not escalate yields the same action as the request before it.
  Decision Decide(int received, absl::Time now);

  // Returns the translated signal of the first request to stop, or 0 if there has been none.
  int stop_signal() const { return stop_signal_; }

 private:
  std::map<int, int> mapping_;
  int stop_signal_ = 0;
  Action level_ = Action::kStop;
  absl::Time last_request_at_ = absl::InfinitePast();
};

}  // namespace muster
