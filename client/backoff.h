#pragma once

#include <algorithm>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace muster {

// Returns a random duration from zero up to `longest`.
inline absl::Duration Jitter(absl::Duration longest) {
  // The clock's last digits are random enough, if they are divided by a prime.
  constexpr int kSteps = 1009;
  return longest * (absl::GetCurrentTimeNanos() % kSteps) / kSteps;
}

// Gives the pauses between tries at a server that is out of reach. They double up to kLongest, and
// have jitter, so that many clients do not return at once.
class Backoff {
 public:
  static constexpr absl::Duration kLongest = absl::Seconds(1);

  absl::Duration Next() {
    const absl::Duration half = pause_ / 2;
    pause_ = std::min(2 * pause_, kLongest);
    return half + Jitter(half);
  }
  // Call it when the server has answered.
  void Reset() { *this = {}; }

 private:
  absl::Duration pause_ = absl::Milliseconds(8);
};

}  // namespace muster
