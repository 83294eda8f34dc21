#include "service/core/outbox.h"

#include <algorithm>
#include <utility>

namespace muster {

void Outbox::Put(std::string key, const google::protobuf::MessageLite& value) {
  if (!durable_) return;
  effects_.writes.push_back({Write::kPut, {std::move(key), value.SerializeAsString()}});
}

void Outbox::Erase(std::string key) {
  if (durable_) effects_.writes.push_back({Write::kErase, {std::move(key), ""}});
}

void Outbox::ErasePrefix(std::string prefix) {
  if (durable_) effects_.writes.push_back({Write::kErasePrefix, {std::move(prefix), ""}});
}

void Outbox::Send(Reply reply, Gate gate) {
  if (gate <= committed_ && !held_calls_.contains(reply.call)) return Release(std::move(reply));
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

}  // namespace muster
