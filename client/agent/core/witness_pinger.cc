#include "client/agent/core/witness_pinger.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "client/agent/core/witness_wire.h"
#include "proto/liveness.h"

namespace muster {
namespace {

// Several pings in a row may be lost before the tasks are frozen.
constexpr absl::Duration kPingInterval = absl::Milliseconds(250);
// Witnesses that have never answered are asked less and less often.
constexpr absl::Duration kFirstPingRetry = absl::Milliseconds(50);
constexpr absl::Duration kLongestPingRetry = absl::Seconds(5);

}  // namespace

void WitnessPinger::SetWanted(int attempt, const v1::Witnesses& wanted) {
  const auto host = &v1::Witnesses::Witness::host;
  const bool same = std::ranges::equal(wanted.witnesses(), wanted_.witnesses(), {}, host, host);
  if (attempt == attempt_ && (same || verified())) return;
  attempt_ = attempt;
  wanted_ = wanted;
  answered_.assign(wanted.witnesses_size(), absl::InfinitePast());
  sent_at_.clear();
  next_ping_at_ = context_.now;
  retry_pause_ = kFirstPingRetry;
}

bool WitnessPinger::Receive(const Datagram& datagram) {
  const absl::Time before = vouched_at();
  for (int i = 0; i < wanted_.witnesses_size(); ++i) {
    const std::optional<v1::WitnessMessage> message =
        OpenWitnessMessage(datagram.bytes, wanted_.witnesses(i).key());
    // The witness's other hosts share its key. The serial tells the attempt.
    if (!message || !message->answer() || message->host() != wanted_.host()) continue;
    const auto ping = sent_at_.find(message->serial());
    if (ping != sent_at_.end()) answered_[i] = std::max(answered_[i], ping->second);
  }
  return vouched_at() > before;
}

void WitnessPinger::DeductSuspension(absl::Duration suspended) {
  for (absl::Time& sent_at : answered_) sent_at -= suspended;
  sent_at_.clear();
}

absl::Time WitnessPinger::vouched_at() const {
  if (answered_.empty()) return absl::InfinitePast();
  std::vector<absl::Time> latest_first = answered_;
  std::ranges::sort(latest_first, std::greater());
  return latest_first[WitnessQuorum(wanted_.witnesses_size()) - 1];
}

void WitnessPinger::Advance(absl::Time needed_at) {
  const absl::Time now = context_.now;
  if (now < NextDeadline(needed_at)) return;
  next_ping_at_ = now + (verified() ? kPingInterval : retry_pause_);
  retry_pause_ = std::min(2 * retry_pause_, kLongestPingRetry);
  std::erase_if(sent_at_, [now](const auto& ping) { return ping.second + kWitnessLease < now; });
  sent_at_[++last_serial_] = now;

  v1::WitnessMessage ping;
  ping.set_host(wanted_.host());
  ping.set_attempt(attempt_);
  ping.set_serial(last_serial_);
  for (const v1::Witnesses::Witness& witness : wanted_.witnesses()) {
    context_.effects.datagrams.push_back(
        {witness.address(), SealWitnessMessage(ping, witness.key())});
  }
}

absl::Time WitnessPinger::NextDeadline(absl::Time needed_at) const {
  if (answered_.empty()) return absl::InfiniteFuture();
  return verified() ? std::max(next_ping_at_, needed_at) : next_ping_at_;
}

}  // namespace muster
