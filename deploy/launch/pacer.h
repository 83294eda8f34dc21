#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "absl/time/time.h"
#include "deploy/launch/event_loop.h"

namespace muster {

// Lets only so many go at once, in order of arrival. A turn stops counting after
// its `lease`, so that hosts that hang do not hold up the others.
class Pacer {
 public:
  using Turn = uint64_t;

  Pacer(EventLoop& loop, size_t width, absl::Duration lease)
      : loop_(loop), width_(width), lease_(lease) {}

  // Calls `go` from the loop when the turn has come.
  Turn Await(std::function<void()> go);
  // Ends a turn, or the wait for it. A repeat does nothing, and neither does 0.
  void End(Turn turn);

 private:
  void Admit();

  EventLoop& loop_;
  const size_t width_;
  const absl::Duration lease_;
  Turn last_ = 0;
  std::map<Turn, std::function<void()>> waiting_;
  std::map<Turn, EventLoop::Subscription> leases_;
  EventLoop::Subscription admission_;
};

}  // namespace muster
