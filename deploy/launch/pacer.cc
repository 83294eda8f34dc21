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
  if (leases_.erase(turn) > 0) admission_ = loop_.After(absl::ZeroDuration(), [this] { Admit(); });
}

void Pacer::Admit() {
  while (leases_.size() < width_ && !waiting_.empty()) {
    const auto next = waiting_.extract(waiting_.begin());
    leases_[next.key()] = loop_.After(lease_, [this, turn = next.key()] { End(turn); });
    next.mapped()();
  }
}

}  // namespace muster
