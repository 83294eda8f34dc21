#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "absl/time/time.h"
#include "base/event_loop.h"

namespace muster {

// Lets at most `limit` operations run at once, in their order of arrival. An operation stops
// counting after `stall_timeout` without progress, so that hosts that hang do not hold up the
// others. Use it from the loop's thread.
class ConcurrencyLimiter {
 public:
  // Identifies one operation. It is never 0.
  using Permit = uint64_t;

  // With `first_alone`, the others also wait until the first operation has stopped counting.
  ConcurrencyLimiter(EventLoop& loop, size_t limit, absl::Duration stall_timeout,
                     bool first_alone = false)
      : loop_(loop), limit_(limit), stall_timeout_(stall_timeout), alone_(first_alone) {}

  // Calls `start` from the loop when the operation may run.
  Permit Acquire(std::function<void()> start);
  // Ends an operation, or its wait. An unknown or released permit is ignored.
  void Release(Permit permit);
  // Restarts the operation's stall timeout, if it still counts.
  void NoteProgress(Permit permit);
  // Returns how long the last of `count` operations waits if none makes progress.
  absl::Duration LongestWait(size_t count) const {
    return stall_timeout_ * static_cast<int64_t>(count / limit_);
  }

 private:
  void Admit();
  void ArmStallTimer(Permit permit);

  EventLoop& loop_;
  const size_t limit_;
  const absl::Duration stall_timeout_;
  bool alone_;
  Permit last_ = 0;
  std::map<Permit, std::function<void()>> waiting_;
  // The operations that count, each with its stall timer.
  std::map<Permit, EventLoop::Subscription> running_;
  EventLoop::Subscription admission_;
};

}  // namespace muster
