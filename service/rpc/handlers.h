// The two shapes of a call's requests. Either may answer with one message or a
// stream of them.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "service/rpc/call_loop.h"

namespace muster {

// A call with a stream of requests. Each after the first is read on ReadNext().
template <typename Request>
class StreamHandler : public CallHandler {
 public:
  StreamHandler(CallLoop& loop, Call call) : loop_(loop), call_(std::move(call)) {}

  google::protobuf::MessageLite& request() final { return request_; }
  void OnRequest() final { Handle(std::exchange(request_, Request())); }
  void OnEndOfRequests() override { Finish(absl::OkStatus()); }

 protected:
  virtual void Handle(Request request) = 0;

  void ReadNext() { loop_.ReadNext(call_.id); }
  // Send the next message only after OnDrained(), so that a slow reader costs
  // no memory.
  void Send(const google::protobuf::MessageLite& message, bool last) {
    loop_.Send({.call = call_.id, .message = message.SerializeAsString(), .last = last});
  }
  void Finish(absl::Status status) { loop_.Send({.call = call_.id, .status = std::move(status)}); }

  CallLoop& loop() const { return loop_; }
  const Call& call() const { return call_; }

 private:
  CallLoop& loop_;
  const Call call_;
  Request request_;
};

// A call with one request.
template <typename Request>
class UnaryHandler : public StreamHandler<Request> {
 public:
  using StreamHandler<Request>::StreamHandler;

  void OnEndOfRequests() final {
    this->Finish(absl::InvalidArgumentError("the call came without its request"));
  }
};

}  // namespace muster
