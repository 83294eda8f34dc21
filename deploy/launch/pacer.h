#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "absl/time/time.h"
#include "base/event_loop.h"

namespace muster {

// Lets only so many go at once, in order of arrival. A turn stops counting after
// a `lease` without progress, so that hosts that hang do not hold up the others.
class Pacer {
 public:
  using Turn = uint64_t;

  // With `first_alone`, the others also wait until the first turn has stopped counting.
  Pacer(EventLoop& loop, size_t width, absl::Duration lease, bool first_alone = false)
      : loop_(loop), width_(width), lease_(lease), alone_(first_alone) {}

  // Calls `go` from the loop when the turn has come.
  Turn Await(std::function<void()> go);
  // Ends a turn, or the wait for it. A repeat does nothing, and neither does 0.
  void End(Turn turn);
  // Starts a turn's lease again, if it still counts.
  void NoteProgress(Turn turn);
  // The longest that the last of so many waits, if none makes progress.
  absl::Duration LongestWait(size_t count) const {
    return lease_ * static_cast<int64_t>(count / width_);
  }

 private:
  void Admit();
  void StartLease(Turn turn);

  EventLoop& loop_;
  const size_t width_;
  const absl::Duration lease_;
  bool alone_;
  Turn last_ = 0;
  std::map<Turn, std::function<void()>> waiting_;
  std::map<Turn, EventLoop::Subscription> leases_;
  EventLoop::Subscription admission_;
};

}  // namespace muster
