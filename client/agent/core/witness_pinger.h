#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "client/agent/core/effects.h"

namespace muster {

// Pings a host's witnesses, and knows when a quorum of them last vouched for it. It pings until
// they have answered once, and after that only when it is asked to.
class WitnessPinger {
 public:
  // `context` must outlive the pinger.
  explicit WitnessPinger(AgentContext& context) : context_(context) {}

  // Takes the witnesses of that attempt, unless those that it has for it are verified.
  void SetWanted(int attempt, const v1::Witnesses& wanted);
  // Returns whether the datagram was an answer that moved vouched_at() on.
  bool Receive(const Datagram& datagram);
  void DeductSuspension(absl::Duration suspended);

  // Sends the pings that are due, if the witnesses are needed from `needed_at` on.
  void Advance(absl::Time needed_at);
  absl::Time NextDeadline(absl::Time needed_at) const;

  const v1::Witnesses& wanted() const { return wanted_; }
  // Returns the latest time since which a quorum has answered a ping, or absl::InfinitePast().
  absl::Time vouched_at() const;
  // Whether a quorum has answered in this attempt, so that no firewall is in the way.
  bool verified() const { return vouched_at() != absl::InfinitePast(); }

 private:
  AgentContext& context_;
  int attempt_ = 0;
  v1::Witnesses wanted_;
  // For each witness, when the latest ping that it has answered was sent.
  std::vector<absl::Time> answered_;

  int64_t last_serial_ = 0;
  // When each recent ping was sent, by serial.
  std::map<int64_t, absl::Time> sent_at_;
  absl::Time next_ping_at_;
  // The pause after a ping to witnesses that are not verified.
  absl::Duration retry_pause_;
};

}  // namespace muster
