// Makes the gRPC channels to one server. Internal to the client library.
#pragma once

#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "proto/ticket.h"

namespace muster {

// A channel that has failed is dropped, and the next call gets a new one. That
// looks the server's name up again, which gRPC does every 30 s at best, and
// leaves the pace of retries to the caller. Thread-safe.
class Dialer {
 public:
  explicit Dialer(Ticket ticket);

  // The current channel. Blocks only to look up a name.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial();
  // Adds the ticket's secret to a call.
  void Authorize(grpc::ClientContext& context) const;
  // Takes note of how a call on `channel` ended, and words that for a user.
  absl::Status Conclude(const std::shared_ptr<grpc::Channel>& channel, const grpc::Status& status);

 private:
  const Ticket ticket_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace muster
