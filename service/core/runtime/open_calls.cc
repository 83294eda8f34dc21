#include "service/core/runtime/open_calls.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/diagnostics.h"

namespace muster {

void OpenCalls::Hold(CallId call, absl::Time deadline, std::function<std::string()> awaited,
                     OnGone on_gone) {
  OpenCall& open = calls_.try_emplace(call, timers_).first->second;
  open.on_gone = std::move(on_gone);
  open.timeout.Set(deadline, [this, call, awaited = std::move(awaited)] {
    Fail(call, absl::DeadlineExceededError("timed out waiting for " + awaited()));
  });
}

void OpenCalls::Stream(CallId call, Producer producer, OnGone on_gone, Consumer consumer) {
  OpenCall& open = calls_.try_emplace(call, timers_).first->second;
  open.producer = std::move(producer);
  open.consumer = std::move(consumer);
  open.on_gone = std::move(on_gone);
  Wake(call);
}

bool OpenCalls::Deliver(CallId call, const v1::AgentReport& report) {
  const auto found = calls_.find(call);
  if (found == calls_.end()) return false;
  if (found->second.consumer) found->second.consumer(report);
  return true;
}

void OpenCalls::Wake(CallId call) {
  const auto found = calls_.find(call);
  if (found == calls_.end()) return;
  OpenCall& open = found->second;
  if (!open.woken && !open.busy) ready_.push_back(call);
  open.woken = true;
}

void OpenCalls::EndWith(CallId call, const google::protobuf::MessageLite& message, Gate gate) {
  Next last{.message = message.SerializeAsString(), .end = absl::OkStatus(), .gate = gate};
  Stream(
      call, [last = std::move(last)] { return last; }, nullptr);
}

void OpenCalls::Answer(CallId call, const google::protobuf::MessageLite& response, Gate gate) {
  outbox_.Answer(call, response, gate);
  Remove(call);
}

void OpenCalls::Fail(CallId call, absl::Status status, Gate gate) {
  outbox_.Fail(call, std::move(status), gate);
  Remove(call);
}

void OpenCalls::Remove(CallId call) {
  const auto node = calls_.extract(call);
  if (node && node.mapped().on_gone) node.mapped().on_gone();
}

void OpenCalls::Drained(CallId call) {
  const auto found = calls_.find(call);
  if (found == calls_.end()) return;
  OpenCall& open = found->second;
  if (open.busy && open.woken) ready_.push_back(call);
  open.busy = false;
}

bool OpenCalls::Flush() {
  const std::vector<CallId> ready = std::exchange(ready_, {});
  for (const CallId call : ready) {
    const auto found = calls_.find(call);
    if (found == calls_.end()) continue;
    OpenCall& open = found->second;
    open.woken = false;
    // It is busy already, so that a producer that wakes itself waits for the reader.
    open.busy = true;
    Next next = open.producer();
    if (!next.message && !next.end) {
      Drained(call);
      continue;
    }
    Reply& reply = next.rest;
    reply.call = call;
    reply.message = std::move(next.message);
    reply.last = next.end.has_value();
    reply.status = next.end.value_or(absl::OkStatus());
    outbox_.Send(std::move(reply), next.gate);
    if (next.end) Remove(call);
  }
  return !ready.empty();
}

void OpenCalls::CheckInvariants() const {
  const absl::flat_hash_set<CallId> ready(ready_.begin(), ready_.end());
  for (const auto& [call, open] : calls_) {
    CHECK_EQ(ready.contains(call), open.woken && !open.busy) << "call " << call;
    CHECK(open.producer || !open.woken) << "call " << call << " is woken, but is no stream";
  }
}

}  // namespace muster
