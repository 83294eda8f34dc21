#include "client/agent/shell/suspension.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/diagnostics.h"

namespace muster {
namespace {

// A smaller difference between the two clocks may come from reading them one after the other.
constexpr absl::Duration kShortestSuspension = absl::Milliseconds(100);

absl::Duration SuspendedSinceBoot() {
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  // In this order, a pause between the two readings never looks like a suspension.
  return absl::TimeFromTimespec(since_boot) - MonotonicNow();
}

}  // namespace

SuspensionAwareTimer::SuspensionAwareTimer(EventLoop& loop, EventLoop::Callback on_due)
    : timer_(timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC)),
      suspended_since_boot_(SuspendedSinceBoot()) {
  PCHECK(timer_.valid());
  readable_ = loop.OnReadable(timer_.get(), [this, on_due = std::move(on_due)] {
    if (uint64_t count = 0; read(timer_.get(), &count, sizeof count) > 0) on_due();
  });
}

void SuspensionAwareTimer::Set(absl::Time time) {
  // A delay of zero would turn the timer off.
  const absl::Duration delay =
      std::clamp(time - MonotonicNow(), absl::Nanoseconds(1), absl::Hours(24));
  const itimerspec setting = {.it_value = absl::ToTimespec(delay)};
  PCHECK(timerfd_settime(timer_.get(), 0, &setting, nullptr) == 0);
}

absl::Duration SuspensionAwareTimer::TakeSuspendedTime() {
  const absl::Duration suspended = SuspendedSinceBoot() - suspended_since_boot_;
  if (suspended < kShortestSuspension) return absl::ZeroDuration();
  suspended_since_boot_ += suspended;
  return suspended;
}

}  // namespace muster
