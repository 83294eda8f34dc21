#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "proto/ticket.h"
#include "service/rpc/call_loop.h"
#include "service/rpc/core_driver.h"

namespace muster {

// Decides whether a call is allowed, before any of its messages is read, and gives it its handler.
// It ends the calls whose tickets expire or are revoked. It serves the methods of proto/methods.h.
// It runs on the call loop's thread.
class Router final : public CallLoop::Service {
 public:
  struct Options {
    std::string root_secret;
    // Whether a call that shows no secret may do everything.
    bool allow_anonymous = false;
    // Gets the peer of each TCP call that has passed the check of its secret.
    std::function<void(const HostPort& peer)> on_authenticated;
    // If this is set, even the root secret covers only the job with this id.
    std::string only_job;
  };

  Router(CoreDriver& driver, Options options) : driver_(driver), options_(std::move(options)) {}

  absl::StatusOr<AcceptedCall> Accept(const CallStart& start) override;
  void BeginBatch() override { driver_.BeginBatch(); }
  absl::Duration EndBatch() override;
  MemoryPressure pressure() const override { return driver_.pressure(); }

 private:
  absl::StatusOr<AcceptedCall> Route(const CallStart& start);
  absl::StatusOr<Scope> Authenticate(const CallStart& start) const;
  // Fails if the ticket has expired, unless a job still has its use.
  absl::StatusOr<Call> DescribeCall(const CallStart& start, const Scope& scope);
  // Returns the error with which an open call must end, now that a ticket is no longer valid.
  absl::Status CheckOpenCall(const CallStart& start, bool has_request);
  void LogRefusal(const CallStart& start, const absl::Status& reason);

  CoreDriver& driver_;
  const Options options_;
  // The open calls were last checked against this many revoked tickets. None of their tickets
  // expires before next_expiry_.
  size_t revocations_checked_ = 0;
  absl::Time next_expiry_ = absl::InfiniteFuture();
  // Anyone can cause a refusal, so only the first few of each minute are logged.
  absl::Time minute_ends_at_ = absl::InfinitePast();
  int64_t refusals_this_minute_ = 0;
};

}  // namespace muster
