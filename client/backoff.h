// The pauses between tries at a server that is out of reach.
#pragma once

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace muster {

// Short at first, and uneven, so that many clients do not return at once.
class Backoff {
 public:
  static constexpr absl::Duration kLongest = absl::Seconds(1);

  absl::Duration Next() {
    constexpr int kSteps = 1009;
    const absl::Duration half = std::exchange(pause_, std::min(2 * pause_, kLongest)) / 2;
    return half + half * (absl::GetCurrentTimeNanos() % kSteps) / kSteps;
  }
  // Call it when the server has answered.
  void Reset() { *this = {}; }

 private:
  absl::Duration pause_ = absl::Milliseconds(8);
};

}  // namespace muster
