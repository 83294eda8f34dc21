#include "service/core/runtime/outbox.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"

namespace muster {

void Outbox::Send(Reply reply, Gate gate) {
  if (reply.size() >= kLargeMessageBytes) {
    const int64_t own = std::ssize(*reply.message) + reply.copied_into_shared + 1;
    reply.charges.push_back(std::make_shared<MemoryCharge>(answers_, own));
  }
  if (gate <= committed_ && !held_calls_.contains(reply.call)) {
    Release(std::move(reply));
    return;
  }
  HeldReplies& held = held_calls_[reply.call];
  ++held.count;
  held.gate = std::max(held.gate, gate);
  held_.emplace(held.gate, std::move(reply));
}

void Outbox::Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate) {
  Send({.call = call, .message = response.SerializeAsString()}, gate);
}

void Outbox::Fail(CallId call, absl::Status status, Gate gate) {
  Send({.call = call, .status = std::move(status)}, gate);
}

void Outbox::Emit(v1::Event event) {
  if (gate() <= committed_) {
    effects_.events.push_back(std::move(event));
  } else {
    held_.emplace(gate(), std::move(event));
  }
}

void Outbox::Release(Reply reply) {
  if (ended_in_batch_.contains(reply.call)) return;
  if (reply.last) ended_in_batch_.insert(reply.call);
  effects_.replies.push_back(std::move(reply));
}

void Outbox::Committed(uint64_t serial) {
  committed_ = std::max(committed_, serial);
  while (!held_.empty() && held_.begin()->first <= committed_) {
    auto node = held_.extract(held_.begin());
    if (auto* event = std::get_if<v1::Event>(&node.mapped())) {
      effects_.events.push_back(std::move(*event));
      continue;
    }
    auto& reply = std::get<Reply>(node.mapped());
    const auto held = held_calls_.find(reply.call);
    if (held == held_calls_.end()) continue;
    if (--held->second.count == 0 || reply.last) held_calls_.erase(held);
    Release(std::move(reply));
  }
}

Effects Outbox::Take() {
  serial_ = gate();
  effects_.serial = serial_;
  ended_in_batch_.clear();
  return std::exchange(effects_, {});
}

void Outbox::CheckInvariants() const {
  CHECK_LE(committed_, serial_);
  absl::flat_hash_map<CallId, int> replies;
  for (const auto& [held_gate, effect] : held_) {
    CHECK_GT(held_gate, committed_) << "an effect is held behind an open gate";
    CHECK_LE(held_gate, gate()) << "an effect waits for a batch that was never written";
    if (const auto* reply = std::get_if<Reply>(&effect)) ++replies[reply->call];
  }
  for (const auto& [call, held] : held_calls_) CHECK(held.count > 0 && held.count <= replies[call]);
}

}  // namespace muster
