// Calls to a Muster server by the methods of proto/methods.h. Callers need no gRPC header.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "proto/methods.h"
#include "proto/ticket.h"

namespace muster {

class Dialer;

namespace internal {

// What Stream is built on. It has the same methods, for messages of any type.
class UntypedStream {
 public:
  virtual ~UntypedStream() = default;
  virtual bool Write(const google::protobuf::MessageLite& message) = 0;
  virtual bool Read(google::protobuf::MessageLite& message) = 0;
  virtual absl::Status Finish() = 0;
  virtual void Cancel() = 0;
};

}  // namespace internal

// A streaming call. One thread may read while another writes, and any thread may cancel.
// Destroying an unfinished stream cancels it.
template <typename Request, typename Response>
class Stream {
 public:
  explicit Stream(std::unique_ptr<internal::UntypedStream> call) : call_(std::move(call)) {}

  // Both block, and return false once the call is over.
  bool Write(const Request& request) { return call_->Write(request); }
  bool Read(Response& response) { return call_->Read(response); }
  // Returns why the call is over. Call it from the reading thread, after Read() has failed.
  absl::Status Finish() { return call_->Finish(); }
  // Makes blocked and later reads and writes fail.
  void Cancel() { call_->Cancel(); }

 private:
  std::unique_ptr<internal::UntypedStream> call_;
};

// One connection to the server that a ticket names. It connects on first use,
// and again when needed. Thread-safe. The first Connection starts gRPC's
// threads, so fork before making one.
class Connection {
 public:
  explicit Connection(const Ticket& ticket);
  ~Connection();

  // Makes a unary call, such as rpc::kRegister. While the server cannot be reached
  // it repeats the call, and gives up with UNAVAILABLE after `connect_timeout` without
  // a connection. A call that has reached the server blocks for as long as the
  // server takes, provided that it answers pings. A request's `timeout_s` counts from the first
  // try.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(rpc::Unary<Request, Response> method, const Request& request,
                                absl::Duration connect_timeout) {
    Response response;
    Timeout timeout;
    if constexpr (requires { request.timeout_s(); }) {
      if (request.timeout_s() > 0) {
        timeout = {absl::Seconds(request.timeout_s()), [](double seconds) {
                     Request shorter;
                     shorter.set_timeout_s(seconds);
                     return shorter.SerializeAsString();
                   }};
      }
    }
    absl::Status status = CallByName(method.name, request, response, connect_timeout, timeout);
    if (!status.ok()) return status;
    return response;
  }

  // Starts a streaming call, without blocking. For a server stream, write its
  // one request. It is not repeated: if the server cannot be reached, the stream
  // finishes with UNAVAILABLE. It must not outlive the connection.
  template <typename Request, typename Response, bool kManyRequests>
  std::unique_ptr<Stream<Request, Response>> Open(
      rpc::Method<Request, Response, kManyRequests, true> method) {
    return std::make_unique<Stream<Request, Response>>(OpenByName(method.name));
  }

  // Makes every call, stream and Sleep() of this connection fail with CANCELLED: at once those that
  // are blocked, and all later ones. The threads that use the connection can then be joined. Only a
  // DNS look-up that is under way cannot be interrupted.
  void Close();
  // Waits between the tries of a caller's own loop. Fails with CANCELLED on Close().
  absl::Status Sleep(absl::Duration duration);

  // From now on, a refused connection is followed by the next only after a random time of up to
  // `spread`. Until then, tries fail at once with the same error. Neither method blocks.
  void SpreadReconnects(absl::Duration spread);
  // Returns how much of that random time is left.
  absl::Duration TimeUntilReconnect();

 private:
  struct Timeout {
    absl::Duration duration = absl::InfiniteDuration();
    // Returns the bytes that give a serialized request this time-out, if they are appended to it.
    std::string (*serialize)(double seconds) = nullptr;
  };

  absl::Status CallByName(absl::string_view method, const google::protobuf::MessageLite& request,
                          google::protobuf::MessageLite& response, absl::Duration connect_timeout,
                          Timeout timeout);
  std::unique_ptr<internal::UntypedStream> OpenByName(absl::string_view method);

  std::unique_ptr<Dialer> dialer_;
};

}  // namespace muster
