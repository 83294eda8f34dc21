#pragma once

#include "absl/time/time.h"
#include "client/backoff.h"
#include "client/connection.h"
#include "muster/v1/agent.pb.h"

namespace muster {

// Decides how long an agent pauses before its next control stream. Use it from one thread.
//
// When a server restarts, all its agents need a TLS handshake at once. So after a refused
// connection, the agents of a large job spread their tries at a pace that the server can follow.
// No other failure delays them, since a server that has kept running is counting their silence.
class ReconnectPacer {
 public:
  // `connection` must outlive the pacer.
  explicit ReconnectPacer(Connection& connection) : connection_(connection) {}

  void StreamOpened();
  // Learns the job's size and its heartbeat interval.
  void OrderReceived(const v1::AgentOrder& order);
  // Call it once for each stream that has ended.
  absl::Duration NextPause();
  // The server's port has answered, so the pauses begin again with the shortest.
  void Hurry() { backoff_.Reset(); }

 private:
  Connection& connection_;
  Backoff backoff_;
  absl::Time opened_at_;
  absl::Duration heartbeat_interval_;
};

}  // namespace muster
