// The rules of heartbeats, leases and witnesses, on which server and agents must agree. The message
// Witnesses in agent.proto describes how they fit together.
#pragma once

#include "absl/time/time.h"
#include "muster/v1/job.pb.h"

namespace muster {

// When an outage ends, it takes up to this long to be heard again: ARP asks once a second, and a
// new connection follows.
inline constexpr absl::Duration kReconnectTime = absl::Milliseconds(1250);

// Returns how long an agent and its server may go without a word from each other.
inline absl::Duration LongestSilence(const v1::Policy& policy) {
  return absl::Seconds(policy.heartbeat_timeout_s()) + kReconnectTime;
}

// Whoever waits for a lease to end waits this much longer, for the keepers' signals to take effect.
inline constexpr absl::Duration kFenceMargin = absl::Seconds(1);

// A witness's answer lets a host's tasks run for this long after the host sent its ping.
inline constexpr absl::Duration kWitnessLease = absl::Seconds(2);
inline constexpr int kMostWitnesses = 3;

// Returns how many of a host's witnesses must answer to renew its lease.
constexpr int WitnessQuorum(int witnesses) { return (witnesses + 1) / 2; }

}  // namespace muster
