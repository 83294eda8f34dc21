// The core's time, which is whatever the shell last said.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "absl/time/time.h"

namespace muster {

// The clock, and the callbacks of all the pending Timer objects.
class Timers {
 public:
  explicit Timers(absl::Time now) : now_(now) {}

  absl::Time now() const { return now_; }
  void set_now(absl::Time now) {
    const absl::Duration lateness = now - std::max(Next(), now_);
    if (lateness > kShortestPause) {
      time_paused_ += lateness;
      resumed_at_ = now;
    }
    now_ = now;
  }
  // A timer that is far overdue shows that the server was paused. These return the sum of such
  // pauses, and when the last one ended.
  absl::Duration time_paused() const { return time_paused_; }
  absl::Time resumed_at() const { return resumed_at_; }
  // Returns when a request's time-out ends. A time-out of 0 never does, and a negative one has.
  absl::Time After(double timeout_s) const {
    if (timeout_s == 0) return absl::InfiniteFuture();
    return timeout_s > 0 ? now_ + absl::Seconds(timeout_s) : now_;
  }
  // Returns a number above `last` for something that an agent answers only once. It comes from the
  // clock, so that a restarted server does not use one again.
  int64_t NumberAfter(int64_t last) const { return std::max(last + 1, absl::ToUnixMicros(now_)); }

  absl::Time Next() const {
    return due_.empty() ? absl::InfiniteFuture() : due_.begin()->first.first;
  }

  // Runs the timers that are due, those that they set included, earliest first.
  void Fire() {
    while (Next() <= now_) due_.extract(due_.begin()).mapped()();
  }

 private:
  friend class Timer;
  // The count keeps timers of one instant in the order in which they were set.
  using Key = std::pair<absl::Time, uint64_t>;

  static constexpr absl::Duration kShortestPause = absl::Seconds(1);

  absl::Time now_;
  absl::Duration time_paused_;
  absl::Time resumed_at_ = absl::InfinitePast();
  uint64_t count_ = 0;
  std::map<Key, std::function<void()>> due_;
};

// Holds at most one pending callback, which is cancelled when the timer is destroyed. The callback
// may set or destroy its own timer.
class Timer {
 public:
  explicit Timer(Timers& timers) : timers_(timers) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { Clear(); }

  void Set(absl::Time when, std::function<void()> callback) {
    Clear();
    if (when == absl::InfiniteFuture()) return;
    key_ = {when, ++timers_.count_};
    timers_.due_.emplace(key_, std::move(callback));
  }
  // Runs `callback` once, after the current batch of requests, unless the timer is pending.
  void Soon(std::function<void()> callback) {
    if (!pending()) Set(timers_.now(), std::move(callback));
  }
  void Clear() {
    if (key_.second != 0) timers_.due_.erase(std::exchange(key_, {}));
  }
  bool pending() const { return key_.second != 0 && timers_.due_.contains(key_); }

 private:
  Timers& timers_;
  Timers::Key key_;
};

}  // namespace muster
