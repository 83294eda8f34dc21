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

// The serial of the batch of writes that must be on disk before something may be revealed. A gate
// is open once that batch is committed. So no caller sees what a restarted server would forget.
using Gate = uint64_t;
inline constexpr Gate kNoGate = 0;

// Collects the core's effects, and holds each back until its gate is committed.
// A call's replies leave in order, and none follows its last.
class Outbox {
 public:
  explicit Outbox(bool durable) : durable_(durable) {}

  // A server that is not durable makes no writes, so its gates are all open.
  bool durable() const { return durable_; }
  void AddWrite(Write write) { effects_.writes.push_back(std::move(write)); }
  void AddRead(RowRead read) { effects_.reads.push_back(std::move(read)); }
  // Returns the gate of everything written so far.
  Gate gate() const { return effects_.writes.empty() ? serial_ : serial_ + 1; }
  bool IsOpen(Gate gate) const { return gate <= committed_; }
  // Returns whether the next Take() will have events.
  bool has_events() const { return !effects_.events.empty(); }
  // Counts the bytes that large replies do not share, from Send() until they are written. Each
  // counts for at least one.
  const MemoryAccount& answers() const { return answers_; }

  void Send(Reply reply, Gate gate);
  void Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate);
  void Fail(CallId call, absl::Status status, Gate gate = kNoGate);
  // Events wait for gate(), which keeps them in order.
  void Emit(v1::Event event);
  // Drops the replies that are held for a call.
  void Forget(CallId call) { held_calls_.erase(call); }

  void Committed(uint64_t serial);
  Effects Take();
  void CheckInvariants() const;

 private:
  void Release(Reply reply);

  const bool durable_;
  MemoryAccount answers_;
  Effects effects_;
  // The serials of the last batch that was taken, and of the last that is on disk.
  uint64_t serial_ = 0;
  uint64_t committed_ = 0;
  std::multimap<Gate, std::variant<Reply, v1::Event>> held_;
  // How many of a call's replies are in held_, and the latest gate among them.
  struct HeldReplies {
    int count = 0;
    Gate gate = kNoGate;
  };
  absl::flat_hash_map<CallId, HeldReplies> held_calls_;
  // The shell cannot know yet that these calls have ended.
  absl::flat_hash_set<CallId> ended_in_batch_;
};

}  // namespace muster
