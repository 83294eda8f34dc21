// One round of an event loop, and the clock that it runs on.
#pragma once

#include <poll.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

namespace muster {

// Seconds on the monotonic clock, which all of a host's processes share.
double MonotonicSeconds();
inline constexpr double kNever = std::numeric_limits<double>::infinity();

// Each round says afresh what it waits for, so there is nothing to cancel.
class Poller {
 public:
  // `on_ready` may be called spuriously, and after an earlier callback of the round.
  void Watch(int fd, int16_t events, std::function<void()> on_ready);
  void WakeAt(double time) { deadline_ = std::min(deadline_, time); }
  // Waits, runs the callbacks of the ready descriptors in order, and forgets all.
  void Wait();

 private:
  std::vector<pollfd> fds_;
  std::vector<std::function<void()>> callbacks_;
  double deadline_ = kNever;
};

}  // namespace muster
