#include "client/agent/core/witness.h"

#include <algorithm>
#include <optional>

#include "client/agent/core/witness_wire.h"
#include "glog/logging.h"
#include "proto/liveness.h"

namespace muster {

bool Witness::Receive(const Datagram& datagram) {
  std::optional<v1::WitnessMessage> ping = OpenWitnessMessage(datagram.bytes, key_);
  if (!ping || ping->answer()) return false;
  const int host = ping->host();
  const bool refused = dismissing_.contains(host) || dismissed_.contains(host);
  if (ping->attempt() < attempt_ || (ping->attempt() == attempt_ && refused)) return true;
  LastAnswer& last = last_answers_[host];
  if (ping->serial() <= last.serial) return true;
  last = {ping->serial(), context_.now};
  ping->set_answer(true);
  context_.effects.datagrams.push_back({datagram.address, SealWitnessMessage(*ping, key_)});
  return true;
}

void Witness::SetWanted(int attempt, const v1::Witnesses& wanted) {
  if (attempt > attempt_) {
    attempt_ = attempt;
    dismissing_.clear();
    dismissed_.clear();
  }
  for (const int host : wanted.dismiss()) {
    if (dismissed_.contains(host) || !dismissing_.insert(host).second) continue;
    VLOG(1) << "no longer answering the pings of host " << host;
  }
}

absl::Time Witness::AnswersExpireAt(int host) const {
  const auto last = last_answers_.find(host);
  if (last == last_answers_.end()) return absl::InfinitePast();
  return last->second.at + kWitnessLease + kFenceMargin;
}

bool Witness::Advance() {
  const size_t before = dismissed_.size();
  for (const int host : dismissing_) {
    if (context_.now >= AnswersExpireAt(host)) dismissed_.insert(host);
  }
  std::erase_if(dismissing_, [this](int host) { return dismissed_.contains(host); });
  return dismissed_.size() > before;
}

absl::Time Witness::NextDeadline() const {
  absl::Time deadline = absl::InfiniteFuture();
  for (const int host : dismissing_) deadline = std::min(deadline, AnswersExpireAt(host));
  return deadline;
}

}  // namespace muster
