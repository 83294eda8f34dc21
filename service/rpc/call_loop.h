#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "base/file.h"
#include "google/protobuf/message_lite.h"
#include "service/core/effects.h"
#include "service/storage/certificate.h"

namespace muster {

// Gets the events of one call, on the loop's thread. None comes from inside a call to the loop, and
// none after the handler has ended the call. Handlers derive from TypedHandler.
class CallHandler {
 public:
  virtual ~CallHandler() = default;

  // This comes before the first request is read. If it ends the call, none is.
  virtual void OnBegin() {}
  // Returns the message into which the next request is to be parsed.
  virtual google::protobuf::MessageLite& request() = 0;
  virtual void OnRequest() = 0;
  // The caller has closed its side.
  virtual void OnEndOfRequests() = 0;
  // All that was sent has been written.
  virtual void OnDrained() {}
  // The call has ended without the handler's doing.
  virtual void OnCancel() {}
  // Returns whether a server that is stopping should wait for the call to end.
  virtual bool EndsSoon() const { return false; }
};

// What is known of a call before any of its messages is read.
struct CallStart {
  CallId id = 0;
  // Such as "/muster.v1.Muster/Wait".
  absl::string_view path;
  absl::string_view authorization;
  // The peer is empty on a Unix socket.
  HostPort peer;
};

// How a call is treated when memory is short.
enum class Traffic : uint8_t {
  kOrdinary,
  // Its request goes to the database, and is not read while that is behind.
  kStored,
  // Its caller keeps what it has sent, and sends that again if the call is cut.
  kResumable,
  // Leases depend on it, so its messages never wait.
  kUrgent,
};

// A call that the service takes.
struct AcceptedCall {
  std::unique_ptr<CallHandler> handler;
  // The calls of one owner, such as a job, take turns with those of others and share a quota.
  std::string owner;
  Traffic traffic = Traffic::kOrdinary;
};

// What the service says of its own memory.
struct MemoryPressure {
  // No request to store something is read meanwhile.
  bool disk_is_behind = false;
  // No large one is.
  bool cache_is_full = false;
  // Answers wait for the room that replies take which are being written.
  bool answers_wait = false;
};

// The gRPC server and its one completion queue, behind an interface that shows nothing of gRPC. It
// runs on a thread of its own, and calls the service and the handlers only there.
class CallLoop {
 public:
  class Service {
   public:
    virtual ~Service() = default;
    // Takes a new call, or returns the error with which it is refused.
    virtual absl::StatusOr<AcceptedCall> Accept(const CallStart& start) = 0;
    // These come before and after each batch of events. EndBatch() returns how long the loop may
    // wait before it begins another.
    virtual void BeginBatch() = 0;
    virtual absl::Duration EndBatch() = 0;
    // This is asked after each batch.
    virtual MemoryPressure pressure() const = 0;
  };

  // Without `keys` it takes only plain connections.
  static absl::StatusOr<std::unique_ptr<CallLoop>> Make(const std::optional<TlsKeys>& keys,
                                                        MemoryBudget budget);
  // Closes every connection. Call Stop() first, if it was started.
  virtual ~CallLoop() = default;

  virtual void Start(Service& service) = 0;
  // Ends the calls that would block, and waits up to `timeout` for the rest. Afterwards the
  // handlers are gone, the service is not called again, and new calls are refused.
  virtual void Stop(absl::Duration timeout) = 0;

  // Any thread may call these. Work that comes after Stop() is dropped.
  virtual void AddConnection(Fd connection, bool tls) = 0;
  virtual void Post(std::function<void()> work) = 0;

  // Only the loop's thread may call the rest. They ignore a call that has ended.
  virtual void Send(Reply reply) = 0;
  // A call's first request is read unasked, and each further one only on this.
  virtual void ReadNext(CallId call) = 0;
  // Returns null if the call has ended.
  virtual CallHandler* Find(CallId call) = 0;
  // Ends each open call for which `check` returns an error, with that error. `has_request` says
  // whether the call's first request has been read.
  using Check = std::function<absl::Status(const CallStart& start, bool has_request)>;
  virtual void EndCalls(const Check& check) = 0;
  // Fails if the process has too little of its memory budget left for another job.
  virtual absl::Status CheckRoomForJob() const = 0;
};

}  // namespace muster
