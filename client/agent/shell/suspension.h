// MonotonicNow() stands still while the host is suspended, but other hosts' clocks go on.
#pragma once

#include "absl/time/time.h"
#include "base/event_loop.h"

namespace muster {

// A timer that counts the time of a suspension too, so that it fires as soon as the host resumes.
class SuspensionAwareTimer {
 public:
  // `loop` must outlive the timer.
  SuspensionAwareTimer(EventLoop& loop, EventLoop::Callback on_due);

  // Replaces any earlier setting. `time` is on the clock of MonotonicNow(), and may be infinite.
  void Set(absl::Time time);
  // Returns how long the host has been suspended since the last result that was not zero.
  absl::Duration TakeSuspendedTime();

 private:
  const Fd timer_;
  EventLoop::Subscription readable_;
  absl::Duration suspended_since_boot_;
};

}  // namespace muster
