#pragma once

#include <utility>

#include "absl/status/status.h"
#include "proto/methods.h"
#include "service/rpc/call_loop.h"
#include "service/rpc/core_driver.h"

namespace muster {

// The base of every call's handler. `Method` is a type from proto/methods.h, so a reply of the
// wrong type does not compile. If the method takes many requests, call ReadNext() for each after
// the first.
template <typename Method>
class TypedHandler : public CallHandler {
 public:
  using Request = typename Method::Request;

  TypedHandler(CoreDriver& driver, Call call) : driver_(driver), call_(std::move(call)) {}

  google::protobuf::MessageLite& request() final { return request_; }
  void OnRequest() final { Handle(std::exchange(request_, Request())); }
  void OnEndOfRequests() override {
    Finish(Method::kClientStreams
               ? absl::OkStatus()
               : absl::InvalidArgumentError("the call came without its request"));
  }

 protected:
  virtual void Handle(Request request) = 0;

  void ReadNext() { loop().ReadNext(call_.id); }
  // Send the next message only after OnDrained(), so that a slow reader costs no memory.
  void Send(const typename Method::Response& response, bool last) {
    loop().Send({.call = call_.id, .message = response.SerializeAsString(), .last = last});
  }
  void Finish(const absl::Status& status) { loop().Send({.call = call_.id, .status = status}); }

  CoreDriver& driver() const { return driver_; }
  CallLoop& loop() const { return driver_.loop(); }
  const Call& call() const { return call_; }

 private:
  CoreDriver& driver_;
  const Call call_;
  Request request_;
};

}  // namespace muster
