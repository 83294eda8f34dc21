#include "deploy/launch/pacer.h"

#include <utility>

namespace muster {

Pacer::Turn Pacer::Await(std::function<void()> go) {
  waiting_[++last_] = std::move(go);
  admission_ = loop_.After(absl::ZeroDuration(), [this] { Admit(); });
  return last_;
}

void Pacer::End(Turn turn) {
  waiting_.erase(turn);
  if (leases_.erase(turn) == 0) return;
  alone_ = false;
  admission_ = loop_.After(absl::ZeroDuration(), [this] { Admit(); });
}

void Pacer::NoteProgress(Turn turn) {
  if (leases_.contains(turn)) StartLease(turn);
}

void Pacer::StartLease(Turn turn) {
  leases_[turn] = loop_.After(lease_, [this, turn] { End(turn); });
}

void Pacer::Admit() {
  while (leases_.size() < (alone_ ? 1 : width_) && !waiting_.empty()) {
    const auto next = waiting_.extract(waiting_.begin());
    StartLease(next.key());
    next.mapped()();
  }
}

}  // namespace muster
