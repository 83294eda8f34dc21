#pragma once

#include <algorithm>

#include "absl/time/time.h"

namespace muster {

// A time-out that does not run while its own process is paused, as by SIGSTOP or a cgroup's
// freezer. A process that was paused could not hear what it waits for, so that time proves nothing.
//
// Its owner calls Expired() at each next_check(). A check that comes much too late reveals a pause.
// At most a quarter of the time-out is spent on a pause of any length. It reads no clock.
class AwakeTimeout {
 public:
  // Begins again. Until the first call, and with an infinite `length`, it never expires.
  void Start(absl::Time now, absl::Duration length) {
    checked_at_ = now;
    left_ = length;
    step_ = length / kChecks;
  }

  // Returns absl::InfiniteFuture() once it has expired.
  absl::Time next_check() const {
    return expired() ? absl::InfiniteFuture() : checked_at_ + std::min(step_, left_);
  }

  // Makes the check, if it is due.
  bool Expired(absl::Time now) {
    if (now < next_check()) return expired();
    const bool was_paused = now - next_check() > std::max(step_ / 2, kUsualLateness);
    if (!was_paused) left_ -= now - checked_at_;
    checked_at_ = now;
    return expired();
  }
  // Whether the last check found it expired.
  bool expired() const { return left_ <= absl::ZeroDuration(); }

  // Returns how much of it is left, if no pause comes.
  absl::Duration Left(absl::Time now) const {
    return std::max(left_ - (std::min(now, next_check()) - checked_at_), absl::ZeroDuration());
  }

 private:
  static constexpr int kChecks = 6;
  static constexpr absl::Duration kUsualLateness = absl::Milliseconds(250);

  absl::Time checked_at_;
  absl::Duration left_ = absl::InfiniteDuration();
  absl::Duration step_ = absl::InfiniteDuration();
};

}  // namespace muster
