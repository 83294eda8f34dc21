#include "client/agent/lease.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <utility>

#include "absl/time/time.h"

namespace muster {

double SuspendedSeconds() {
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  // In this order a pause between the two looks like less, never like a suspension.
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(since_boot)) - MonotonicSeconds();
}

Lease::Lease(double until, std::function<double()> suspended)
    : suspended_(std::move(suspended)),
      alarm_(timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC)),
      suspended_s_(suspended_()) {
  Renew(until);
}

void Lease::Renew(double until) {
  until_ = until;
  const itimerspec left = {.it_value = absl::ToTimespec(absl::Seconds(until - MonotonicSeconds()))};
  timerfd_settime(alarm_.get(), 0, &left, nullptr);
}

void Lease::Watch(Poller& poller) const {
  poller.WakeAt(until_);
  poller.Watch(alarm_.get(), POLLIN, [this] {
    uint64_t rings = 0;
    [[maybe_unused]] const ssize_t ignored = read(alarm_.get(), &rings, sizeof rings);
  });
}

bool Lease::DeductSuspension() {
  constexpr double kShortestS = 0.1;
  const double slept_s = suspended_() - suspended_s_;
  if (slept_s < kShortestS) return false;
  suspended_s_ += slept_s;
  until_ -= slept_s;
  return true;
}

}  // namespace muster
