// Calls to a Muster server by RPC name, with no gRPC header in sight.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "proto/ticket.h"

namespace muster {

// A streaming call. One thread may read while another writes, and any thread
// may cancel. Destroying an unfinished stream cancels it.
class Stream {
 public:
  virtual ~Stream() = default;

  // Both block, and return false once the call is over.
  virtual bool Write(const google::protobuf::MessageLite& message) = 0;
  virtual bool Read(google::protobuf::MessageLite& message) = 0;
  // Why it is over. Call it from the reading thread, after Read() has failed.
  virtual absl::Status Finish() = 0;
  // Makes blocked and later reads and writes fail.
  virtual void Cancel() = 0;
};

// One connection to the server that a ticket names. It connects on first use,
// and again when needed. Thread-safe. The first Connection starts gRPC's
// threads, so fork before making one.
class Connection {
 public:
  explicit Connection(const Ticket& ticket);
  ~Connection();

  // Makes a unary call, such as "Register". While the server cannot be reached
  // it repeats the call, and gives up with UNAVAILABLE after `patience` without
  // a connection. A call that has reached the server blocks for as long as the
  // server takes, provided that it answers pings.
  absl::Status Call(absl::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response, absl::Duration patience);

  // Starts a streaming call, without blocking. For a server stream, write its
  // one request. It is not repeated: if the server cannot be reached, the stream
  // finishes with UNAVAILABLE. It must not outlive the connection.
  std::unique_ptr<Stream> Open(absl::string_view method);

 private:
  struct Channel;
  std::unique_ptr<Channel> channel_;
};

}  // namespace muster
