#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "muster/v1/agent.pb.h"
#include "service/core/runtime/outbox.h"
#include "service/core/runtime/timers.h"

namespace muster {

// The table of calls that are still open: unary calls that block, and streams. Each has an owner,
// which gives callbacks. However a call ends, its owner's `on_gone` runs once.
class OpenCalls {
 public:
  using OnGone = std::function<void()>;
  // A stream's next message, its end, both or neither.
  struct Next {
    std::optional<std::string> message;
    std::optional<absl::Status> end;
    Gate gate = kNoGate;
    // Only `shared` and the fields after it are used: they go with the message.
    Reply rest;
  };
  using Producer = std::function<Next()>;
  using Consumer = std::function<void(const v1::AgentReport&)>;

  OpenCalls(Timers& timers, Outbox& outbox) : timers_(timers), outbox_(outbox) {}

  // Keeps a unary call open. At `deadline` it fails with "timed out waiting for " + awaited().
  void Hold(CallId call, absl::Time deadline, std::function<std::string()> awaited, OnGone on_gone);
  // Opens a stream, or gives an open one a new owner, and wakes it.
  void Stream(CallId call, Producer producer, OnGone on_gone, Consumer consumer = nullptr);
  // Hands a report to its stream's consumer. Returns false if the call is not open.
  bool Deliver(CallId call, const v1::AgentReport& report);
  // Has the stream's producer asked as soon as its reader has room.
  void Wake(CallId call);
  // Gives a stream a last message, and takes it from its owner, whose `on_gone` will not run.
  void EndWith(CallId call, const google::protobuf::MessageLite& message, Gate gate);

  // These end a call, which need not have been held open.
  void Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate);
  void Fail(CallId call, absl::Status status, Gate gate = kNoGate);
  // Ends a call with no reply.
  void Remove(CallId call);

  // The stream's last message has been written, so its reader has room.
  void Drained(CallId call);
  // Asks the producers of the streams that were woken. Returns false if there were none.
  bool Flush();

  bool IsOpen(CallId call) const { return calls_.contains(call); }
  void CheckInvariants() const;

 private:
  struct OpenCall {
    explicit OpenCall(Timers& timers) : timeout(timers) {}

    Timer timeout;
    OnGone on_gone;
    Producer producer;
    Consumer consumer;
    // Its producer may have something to say.
    bool woken = false;
    // Its last message has not been written yet.
    bool busy = false;
  };

  Timers& timers_;
  Outbox& outbox_;
  absl::node_hash_map<CallId, OpenCall> calls_;
  // The streams that are woken and not busy.
  std::vector<CallId> ready_;
};

}  // namespace muster
