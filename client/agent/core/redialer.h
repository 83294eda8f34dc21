#pragma once

#include "client/agent/core/effects.h"

namespace muster {

// Decides when to give up a connection that has gone quiet, and make a new one.
//
// During an outage TCP doubles the time between its tries, so it may stay silent for as long again
// once the network is back. While the server's answers are overdue, the shell therefore keeps
// trying fresh connections to its port. When one gets through, the old connection is replaced.
class Redialer {
 public:
  // `context` must outlive the redialer.
  explicit Redialer(AgentContext& context) : context_(context) {}

  // The server has acknowledged a report. `heartbeat_interval` is the one that it asks for.
  void Answered(absl::Duration heartbeat_interval);
  // One of the tries has got through.
  void PortReached();

  // Does what is due. Call it again by NextDeadline().
  void Advance();
  absl::Time NextDeadline() const { return try_at_; }

  // Returns since when the server has answered in time, or absl::InfiniteFuture() if it does not.
  absl::Time in_touch_since() const { return overdue() ? absl::InfiniteFuture() : in_touch_since_; }

 private:
  bool overdue() const { return context_.now >= overdue_at_; }

  AgentContext& context_;
  absl::Duration timeout_;
  absl::Duration try_interval_;
  absl::Time overdue_at_ = absl::InfiniteFuture();
  absl::Time in_touch_since_ = absl::InfinitePast();
  absl::Time try_at_ = absl::InfiniteFuture();
  // A server that is slow or paused accepts connections too, so each new one is given longer.
  absl::Time redial_at_;
  absl::Duration redial_pause_;
};

}  // namespace muster
