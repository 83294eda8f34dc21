// Internal to the client library.
#pragma once

#include <memory>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/mutex.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "proto/ticket.h"

namespace muster {

// Makes the gRPC channels to one server, and knows the calls that are under way on them.
// Thread-safe.
//
// A channel that has failed is dropped, and the next call gets a new one. That looks the server's
// name up again, which gRPC does every 30 s at best, and leaves the pace of retries to the caller.
class Dialer {
 public:
  // The context of one call. It carries the ticket's secret, and Close() cancels it. It must not
  // outlive the dialer.
  class Context {
   public:
    explicit Context(Dialer& dialer);
    ~Context();

    grpc::ClientContext* get() { return &context_; }

   private:
    Dialer& dialer_;
    grpc::ClientContext context_;
  };

  explicit Dialer(Ticket ticket);

  // Returns the current channel, or CANCELLED after Close(). It blocks only to look up a name.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial();
  // Returns the status of a call on `channel` in words for a user, and drops the channel if it has
  // failed.
  absl::Status OnCallEnded(const std::shared_ptr<grpc::Channel>& channel,
                           const grpc::Status& status);

  // These are Connection's methods of the same names.
  void Close();
  absl::Status Sleep(absl::Duration duration);
  void SpreadReconnects(absl::Duration spread);
  absl::Duration TimeUntilReconnect();

 private:
  absl::Status CheckOpen();
  // Fails with the last refusal until it is time to connect again.
  absl::Status CheckReconnectDue();

  const Ticket ticket_;

  // This one is held during a name look-up, for which Close() must not wait.
  Mutex channel_mutex_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(channel_mutex_);

  Mutex mutex_;
  CondVar closing_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::flat_hash_set<grpc::ClientContext*> calls_ ABSL_GUARDED_BY(mutex_);
  absl::Duration spread_ ABSL_GUARDED_BY(mutex_);
  absl::Time reconnect_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
