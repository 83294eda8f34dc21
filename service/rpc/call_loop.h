// The gRPC server and its one completion queue. No other file of the service
// sees a gRPC header or a tag.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "base/file.h"
#include "google/protobuf/message_lite.h"
#include "service/core/effects.h"
#include "service/storage/certificate.h"

namespace muster {

// The events of one call: see handlers.h. None comes from inside a call to the
// loop, and none after the handler has ended the call.
class CallHandler {
 public:
  virtual ~CallHandler() = default;

  // Before the first request is read. If this ends the call, none is.
  virtual void OnBegin() {}
  // Where the next request is to be parsed.
  virtual google::protobuf::MessageLite& request() = 0;
  virtual void OnRequest() = 0;
  // The caller has closed its side.
  virtual void OnEndOfRequests() = 0;
  // All that was sent has been written.
  virtual void OnDrained() {}
  // The call has ended without the handler's doing.
  virtual void OnCancel() {}
  // Whether a server that is stopping should wait for the call to end.
  virtual bool EndsSoon() const { return false; }
};

// What is known of a call before any of its messages is read.
struct CallStart {
  CallId id = 0;
  // Such as "/muster.v1.Muster/Wait".
  absl::string_view path;
  absl::string_view authorization;
  // Empty on a Unix socket.
  HostPort peer;
};

// Runs on a thread of its own, and calls the service only there.
class CallLoop {
 public:
  class Service {
   public:
    virtual ~Service() = default;
    // An error refuses the call.
    virtual absl::StatusOr<std::unique_ptr<CallHandler>> Accept(const CallStart& start) = 0;
    // Around each batch of events. The latter says how long to wait for the next.
    virtual void BeginBatch() = 0;
    virtual absl::Duration EndBatch() = 0;
  };

  // Without `keys` it takes only plain connections.
  static absl::StatusOr<std::unique_ptr<CallLoop>> Make(const std::optional<TlsKeys>& keys);
  // Closes every connection. Call Stop() first, if it was started.
  virtual ~CallLoop() = default;

  virtual void Start(Service& service) = 0;
  // Ends the calls that would block, and waits up to `patience` for the rest.
  // Then the handlers are gone, the service is left alone, and calls are refused.
  virtual void Stop(absl::Duration patience) = 0;

  // From any thread. Work that comes after Stop() is dropped.
  virtual void AddConnection(Fd connection, bool tls) = 0;
  virtual void Post(std::function<void()> work) = 0;

  // From the loop's thread. Calls that have ended are ignored.
  virtual void Send(Reply reply) = 0;
  // A call's first request is read unasked, and each further one only on this.
  virtual void ReadNext(CallId call) = 0;
  // Null if the call has ended.
  virtual CallHandler* Find(CallId call) = 0;
};

}  // namespace muster
