#include "deploy/launch/session/concurrency_limiter.h"

#include <utility>

namespace muster {

ConcurrencyLimiter::Permit ConcurrencyLimiter::Acquire(std::function<void()> start) {
  waiting_[++last_] = std::move(start);
  admission_ = loop_.After(absl::ZeroDuration(), [this] { Admit(); });
  return last_;
}

void ConcurrencyLimiter::Release(Permit permit) {
  waiting_.erase(permit);
  if (running_.erase(permit) == 0) return;
  alone_ = false;
  admission_ = loop_.After(absl::ZeroDuration(), [this] { Admit(); });
}

void ConcurrencyLimiter::NoteProgress(Permit permit) {
  if (running_.contains(permit)) ArmStallTimer(permit);
}

void ConcurrencyLimiter::ArmStallTimer(Permit permit) {
  running_[permit] = loop_.After(stall_timeout_, [this, permit] { Release(permit); });
}

void ConcurrencyLimiter::Admit() {
  while (running_.size() < (alone_ ? 1 : limit_) && !waiting_.empty()) {
    const auto next = waiting_.extract(waiting_.begin());
    ArmStallTimer(next.key());
    next.mapped()();
  }
}

}  // namespace muster
