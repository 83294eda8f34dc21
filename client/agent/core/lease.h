#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "base/awake_timeout.h"
#include "client/agent/core/effects.h"
#include "client/agent/core/witness_pinger.h"

namespace muster {

// How long an agent may let its tasks run without a word from the server. There are two answers.
//
// until() keeps two attempts from running at once. The keepers freeze the tasks then. It is counted
// from when a report or a ping was sent, and the server and the witnesses count from when they got
// it, which is never earlier. No pause extends it.
//
// Expired() says when to give up on the server, and stop the tasks for good. Nothing depends on it
// but that no task outlives its job, so it leaves out the time for which the agent was paused.
class Lease {
 public:
  // A server on a Unix socket cannot be cut off. `context` must outlive the lease.
  Lease(AgentContext& context, bool server_is_local)
      : context_(context), server_is_local_(server_is_local), pinger_(context) {}

  // Returns absl::InfinitePast() until the first renewal.
  absl::Time until() const;
  // Returns how long the agent waits for an answer before it gives up.
  absl::Duration timeout() const { return StopsWhenAlone() ? heartbeat_timeout_ : window_; }
  // Returns how much of that is left.
  absl::Duration Left() const;
  // Returns an order that tells a keeper of both limits.
  KeeperOrder ForKeeper() const;
  // Returns whether the keepers need a new such order, and forgets that they do.
  bool TakeChanged() { return std::exchange(changed_, false); }
  // Returns the witnesses with which the agent promises to keep to its short lease, or none.
  std::vector<int> Promise() const;

  // Takes the lease's terms from the greeting of a live job.
  void Registered(const v1::RegisterResponse& job);
  // Notes a report that asks for an acknowledgement, and returns the serial that it must carry.
  int64_t NoteReport();
  // Renews the lease if the server has heard a report up to `serial` that it had not acknowledged
  // before. Returns whether it did.
  bool Acknowledge(int64_t serial);
  bool awaits_acknowledgement() const { return !sent_at_.empty(); }
  // The stream has ended, so the reports on it will never be acknowledged.
  void ForgetReports() { sent_at_.clear(); }

  // The tasks of earlier attempts must have been ordered to be killed.
  void SetWitnesses(int attempt, const v1::Witnesses& wanted);
  // Takes a datagram that may be a witness's answer.
  void Receive(const Datagram& datagram);
  // The server's host or a witness has answered, so this host is not cut off.
  void NoteContact();
  // This host's clock stood still for that long, while the server's went on.
  void DeductSuspension(absl::Duration suspended);

  // Does what is due. Call it after every event, and again by NextDeadline().
  void Advance(bool has_tasks);
  absl::Time NextDeadline() const;
  // Whether it is time to give up, as of the last Advance().
  bool Expired() const;

 private:
  bool promised() const { return pinger_.wanted().wants_promise() && pinger_.verified(); }
  // Whether the tasks stop when nobody at all has answered for the heartbeat time-out.
  bool StopsWhenAlone() const;
  absl::Time WitnessesNeededAt() const;

  AgentContext& context_;
  const bool server_is_local_;
  WitnessPinger pinger_;

  // These come from the server.
  absl::Duration window_;
  absl::Duration grace_;
  absl::Duration heartbeat_timeout_;
  absl::Duration longest_silence_;
  bool durable_server_ = false;

  int64_t last_serial_ = 0;
  // When each report that awaits its acknowledgement was sent, by serial.
  std::map<int64_t, absl::Time> sent_at_;
  // When the last report that was acknowledged had been sent.
  absl::Time renewed_at_ = absl::InfinitePast();
  AwakeTimeout without_server_;
  AwakeTimeout without_anyone_;
  bool has_tasks_ = false;
  bool changed_ = false;
};

}  // namespace muster
