#include "client/agent/core/lease.h"

#include <algorithm>
#include <iterator>

#include "glog/logging.h"
#include "proto/liveness.h"

namespace muster {
namespace {

// NTP changes a clock's rate by 500 parts in a million at most, so two differ by twice that.
constexpr double kSlowestClockRate = 0.999;

}  // namespace

absl::Time Lease::until() const {
  const absl::Time longest = renewed_at_ + (window_ + grace_) * kSlowestClockRate;
  if (!promised()) return longest;
  return std::min(longest, std::max(renewed_at_ + heartbeat_timeout_ * kSlowestClockRate,
                                    pinger_.vouched_at() + kWitnessLease * kSlowestClockRate));
}

// An embedded server gives up on a host that it alone cannot hear, and its job then ends. Behind a
// firewall, the witnesses' silence says nothing.
bool Lease::StopsWhenAlone() const {
  const bool witnesses_tell = pinger_.wanted().witnesses().empty() || pinger_.verified();
  return !durable_server_ && !server_is_local_ && !promised() && witnesses_tell &&
         longest_silence_ < window_;
}

absl::Duration Lease::Left() const {
  const absl::Duration left = without_server_.Left(context_.now);
  return StopsWhenAlone() ? std::min(left, without_anyone_.Left(context_.now)) : left;
}

KeeperOrder Lease::ForKeeper() const {
  KeeperOrder order;
  order.set_lease_until_ns(absl::ToUnixNanos(until()));
  order.set_stop_after_s(absl::ToDoubleSeconds(Left()));
  return order;
}

bool Lease::Expired() const {
  return without_server_.expired() || (has_tasks_ && StopsWhenAlone() && without_anyone_.expired());
}

std::vector<int> Lease::Promise() const {
  std::vector<int> hosts;
  if (!promised()) return hosts;
  hosts.reserve(pinger_.wanted().witnesses_size());
  for (const auto& witness : pinger_.wanted().witnesses()) hosts.push_back(witness.host());
  return hosts;
}

void Lease::Registered(const v1::RegisterResponse& job) {
  window_ = absl::Seconds(job.window_s());
  grace_ = absl::Seconds(job.policy().grace_s());
  heartbeat_timeout_ = absl::Seconds(job.policy().heartbeat_timeout_s());
  longest_silence_ = LongestSilence(job.policy());
  durable_server_ = job.durable();
}

int64_t Lease::NoteReport() {
  sent_at_[++last_serial_] = context_.now;
  return last_serial_;
}

bool Lease::Acknowledge(int64_t serial) {
  const auto unheard = sent_at_.upper_bound(serial);
  if (unheard == sent_at_.begin()) return false;
  renewed_at_ = std::prev(unheard)->second;
  sent_at_.erase(sent_at_.begin(), unheard);
  without_server_.Start(context_.now, window_);
  NoteContact();
  VLOG(1) << "report " << serial << " renews the lease, for " << until() - context_.now;
  return true;
}

void Lease::SetWitnesses(int attempt, const v1::Witnesses& wanted) {
  const bool promised_before = promised();
  const bool stopped_when_alone = StopsWhenAlone();
  pinger_.SetWanted(attempt, wanted);
  changed_ |= promised() != promised_before || StopsWhenAlone() != stopped_when_alone;
}

void Lease::Receive(const Datagram& datagram) {
  if (!pinger_.Receive(datagram)) return;
  NoteContact();
  VLOG(1) << "the witnesses have answered, and the lease lasts for " << until() - context_.now;
}

void Lease::NoteContact() {
  without_anyone_.Start(context_.now, longest_silence_);
  changed_ = true;
}

void Lease::DeductSuspension(absl::Duration suspended) {
  renewed_at_ -= suspended;
  for (auto& [serial, sent_at] : sent_at_) sent_at -= suspended;
  pinger_.DeductSuspension(suspended);
  changed_ = true;
}

absl::Time Lease::WitnessesNeededAt() const {
  return has_tasks_ ? renewed_at_ + heartbeat_timeout_ / 2 : absl::InfiniteFuture();
}

void Lease::Advance(bool has_tasks) {
  has_tasks_ = has_tasks;
  without_server_.Expired(context_.now);
  without_anyone_.Expired(context_.now);
  pinger_.Advance(WitnessesNeededAt());
}

absl::Time Lease::NextDeadline() const {
  return std::min({without_server_.next_check(), without_anyone_.next_check(),
                   pinger_.NextDeadline(WitnessesNeededAt())});
}

}  // namespace muster
