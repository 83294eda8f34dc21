#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "muster/v1/agent.pb.h"
#include "service/core/outbox.h"
#include "service/core/timers.h"

namespace muster {

// The one table of open calls: those that block, and streams. However a call
// ends, its owner hears of it in one place, `on_gone`.
class Waiters {
 public:
  using OnGone = std::function<void()>;
  // A stream's next message, its end, or both.
  struct Next {
    std::optional<std::string> message;
    std::optional<absl::Status> end;
    Gate gate = kNoGate;
  };
  using Producer = std::function<Next()>;
  using Consumer = std::function<void(const v1::AgentReport&)>;

  Waiters(Timers& timers, Outbox& outbox) : timers_(timers), outbox_(outbox) {}

  // Keeps a unary call open. At `deadline` it fails with the text of `awaited`.
  void Hold(CallId call, absl::Time deadline, std::function<std::string()> awaited, OnGone on_gone);
  // Opens a stream, or gives an open one a new owner, and wakes it.
  void Stream(CallId call, Producer producer, OnGone on_gone, Consumer consumer = nullptr);
  // Hands a report to its stream's consumer. False if the call is not open.
  bool Deliver(CallId call, const v1::AgentReport& report);
  // The stream's producer will be asked as soon as its reader has room.
  void Wake(CallId call);
  // Gives a stream a last message, and takes it from its owner.
  void EndWith(CallId call, const google::protobuf::MessageLite& message, Gate gate);

  void Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate);
  void Fail(CallId call, absl::Status status, Gate gate = kNoGate);
  // Ends a call with no reply.
  void Remove(CallId call);

  void Drained(CallId call);
  // Asks the producers of the streams that were woken. False if there were none.
  bool Flush();

 private:
  struct Waiter {
    explicit Waiter(Timers& timers) : timeout(timers) {}

    Timer timeout;
    OnGone on_gone;
    Producer producer;
    Consumer consumer;
    bool woken = false;
    // Its last message has not been written yet.
    bool busy = false;
  };

  Timers& timers_;
  Outbox& outbox_;
  absl::node_hash_map<CallId, Waiter> waiters_;
  std::vector<CallId> ready_;
};

// What every part of the core needs.
struct Context {
  Context(absl::Time now, bool durable) : timers(now), outbox(durable), waiters(timers, outbox) {}

  absl::Time now() const { return timers.now(); }

  Timers timers;
  Outbox outbox;
  Waiters waiters;
};

}  // namespace muster
