#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "google/protobuf/message_lite.h"
#include "service/core/effects.h"

namespace muster {

// The batch of writes that must be on disk before something may be revealed.
using Gate = uint64_t;
inline constexpr Gate kNoGate = 0;

// Collects the core's effects, and holds each back until its gate is committed.
// A call's replies leave in order, and none follows its last.
class Outbox {
 public:
  explicit Outbox(bool durable) : durable_(durable) {}

  // If not, writes are dropped and every gate is open.
  bool durable() const { return durable_; }
  void Put(std::string key, const google::protobuf::MessageLite& value);
  void Erase(std::string key);
  void ErasePrefix(std::string prefix);
  // The gate of everything written so far.
  Gate gate() const { return effects_.writes.empty() ? serial_ : serial_ + 1; }

  void Send(Reply reply, Gate gate);
  void Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate);
  void Fail(CallId call, absl::Status status, Gate gate = kNoGate);
  void Emit(v1::Event event);
  // Drops the replies that are held for a call.
  void Forget(CallId call) { held_calls_.erase(call); }

  void Committed(uint64_t serial);
  Effects Take();

 private:
  void Release(Reply reply);

  const bool durable_;
  Effects effects_;
  uint64_t serial_ = 0;
  uint64_t committed_ = 0;
  std::multimap<Gate, std::variant<Reply, v1::Event>> held_;
  struct HeldReplies {
    int count = 0;
    Gate gate = kNoGate;
  };
  absl::flat_hash_map<CallId, HeldReplies> held_calls_;
  // The shell cannot know yet that these calls have ended.
  absl::flat_hash_set<CallId> ended_in_batch_;
};

}  // namespace muster
