#include "client/agent/core/lease.h"

#include <iterator>

namespace muster {

int64_t Lease::NoteReport(absl::Time now) {
  sent_at_[++last_serial_] = now;
  return last_serial_;
}

bool Lease::Acknowledge(int64_t serial, absl::Duration window) {
  const auto unheard = sent_at_.upper_bound(serial);
  const bool renews = renewing_ && unheard != sent_at_.begin();
  if (renews) until_ = std::prev(unheard)->second + window;
  sent_at_.erase(sent_at_.begin(), unheard);
  return renews;
}

void Lease::DeductSuspension(absl::Duration suspended) {
  until_ -= suspended;
  for (auto& [serial, sent_at] : sent_at_) sent_at -= suspended;
}

}  // namespace muster
