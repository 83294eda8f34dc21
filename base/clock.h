// The clock for every timeout and deadline.
#pragma once

#include <ctime>

#include "absl/time/time.h"

namespace muster {

// Returns the time on the monotonic clock. Nobody can set that clock, all processes of a host
// share it, and it stands still while the host is suspended. The result is not a date: compare it
// only with other results. Use absl::Now() for a time that a person will read.
inline absl::Time MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

}  // namespace muster
