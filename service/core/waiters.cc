#include "service/core/waiters.h"

#include <utility>

namespace muster {

void Waiters::Hold(CallId call, absl::Time deadline, std::function<std::string()> awaited,
                   OnGone on_gone) {
  Waiter& waiter = waiters_.try_emplace(call, timers_).first->second;
  waiter.on_gone = std::move(on_gone);
  waiter.timeout.Set(deadline, [this, call, awaited = std::move(awaited)] {
    Fail(call, absl::DeadlineExceededError("timed out waiting for " + awaited()));
  });
}

void Waiters::Stream(CallId call, Producer producer, OnGone on_gone, Consumer consumer) {
  Waiter& waiter = waiters_.try_emplace(call, timers_).first->second;
  waiter.producer = std::move(producer);
  waiter.consumer = std::move(consumer);
  waiter.on_gone = std::move(on_gone);
  Wake(call);
}

bool Waiters::Deliver(CallId call, const v1::AgentReport& report) {
  const auto found = waiters_.find(call);
  if (found == waiters_.end()) return false;
  if (found->second.consumer) found->second.consumer(report);
  return true;
}

void Waiters::Wake(CallId call) {
  const auto found = waiters_.find(call);
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  if (!std::exchange(waiter.woken, true) && !waiter.busy) ready_.push_back(call);
}

void Waiters::EndWith(CallId call, const google::protobuf::MessageLite& message, Gate gate) {
  Next last{.message = message.SerializeAsString(), .end = absl::OkStatus(), .gate = gate};
  Stream(
      call, [last = std::move(last)] { return last; }, nullptr);
}

void Waiters::Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate) {
  outbox_.Answer(call, response, gate);
  Remove(call);
}

void Waiters::Fail(CallId call, absl::Status status, Gate gate) {
  outbox_.Fail(call, std::move(status), gate);
  Remove(call);
}

void Waiters::Remove(CallId call) {
  const auto node = waiters_.extract(call);
  if (node && node.mapped().on_gone) node.mapped().on_gone();
}

void Waiters::Drained(CallId call) {
  const auto found = waiters_.find(call);
  if (found == waiters_.end()) return;
  Waiter& waiter = found->second;
  if (std::exchange(waiter.busy, false) && waiter.woken) ready_.push_back(call);
}

bool Waiters::Flush() {
  const std::vector<CallId> ready = std::exchange(ready_, {});
  for (const CallId call : ready) {
    const auto found = waiters_.find(call);
    if (found == waiters_.end()) continue;
    Waiter& waiter = found->second;
    waiter.woken = false;
    // Busy already, so that a producer with more to say can wake itself.
    waiter.busy = true;
    Next next = waiter.producer();
    if (!next.message && !next.end) {
      Drained(call);
      continue;
    }
    outbox_.Send({.call = call,
                  .message = std::move(next.message),
                  .last = next.end.has_value(),
                  .status = next.end.value_or(absl::OkStatus())},
                 next.gate);
    if (next.end) Remove(call);
  }
  return !ready.empty();
}

}  // namespace muster
