#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "proto/limits.h"

namespace muster {

// Decides how many bytes of output may be on their way to the server.
//
// Heartbeats wait behind those bytes on a thin link, and every call waits behind them at a busy
// server. So the limit starts small, grows while answers are quick, and shrinks when they are slow.
class InFlightLimit {
 public:
  InFlightLimit() = default;
  // The bytes are to spend no longer than `longest_queue` waiting for the link.
  explicit InFlightLimit(absl::Duration longest_queue) : longest_queue_(longest_queue) {}

  // No request begins while this many bytes are unacknowledged.
  int64_t bytes() const { return bytes_; }
  // A request of that size was acknowledged so long after it was sent.
  void Acknowledged(int64_t request_bytes, absl::Duration delay);

 private:
  absl::Duration longest_queue_;
  // The part of a delay that is due to distance, and not to a queue.
  absl::Duration shortest_delay_ = absl::InfiniteDuration();
  int64_t bytes_ = 8 * kKiB;
};

}  // namespace muster
