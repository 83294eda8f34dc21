// The time until which an agent may let its tasks run.
#pragma once

#include <functional>

#include "base/file.h"
#include "client/keeper/poller.h"

namespace muster {

// How long this host has been suspended since it booted. MonotonicSeconds() leaves that out.
double SuspendedSeconds();

// Other hosts' clocks go on while this one is suspended, so that time counts too.
class Lease {
 public:
  explicit Lease(double until, std::function<double()> suspended = SuspendedSeconds);

  // As MonotonicSeconds() tells time.
  double until() const { return until_; }
  void Renew(double until);

  // Wakes the loop at the end, or as soon as the host resumes after it.
  void Watch(Poller& poller) const;
  // Shortens the lease by a suspension since the last call. Returns whether there was one.
  bool DeductSuspension();

 private:
  const std::function<double()> suspended_;
  const Fd alarm_;
  double until_ = 0;
  double suspended_s_ = 0;
};

}  // namespace muster
