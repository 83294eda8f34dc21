#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "client/agent/core/effects.h"

namespace muster {

// An agent's part as a witness of other hosts. It answers their pings until the server has it
// dismiss them, and then says when its last answer has expired.
class Witness {
 public:
  // `key` is that of the agent's WitnessEndpoint. `context` must outlive the witness.
  Witness(AgentContext& context, std::string key) : context_(context), key_(std::move(key)) {}

  // Returns false if the datagram is no ping for this witness.
  bool Receive(const Datagram& datagram);
  // Takes what the server wants in that attempt. A dismissal lasts until the attempt is over.
  void SetWanted(int attempt, const v1::Witnesses& wanted);

  // Returns whether dismissed() has grown. Call it again by NextDeadline().
  bool Advance();
  absl::Time NextDeadline() const;

  // The hosts that can no longer run tasks of the attempt on this witness's word.
  const std::set<int>& dismissed() const { return dismissed_; }

 private:
  struct LastAnswer {
    int64_t serial = 0;
    absl::Time at;
  };

  absl::Time AnswersExpireAt(int host) const;

  AgentContext& context_;
  const std::string key_;
  // By host. These outlast an attempt, since a host may hear of the next one first.
  std::map<int, LastAnswer> last_answers_;

  int attempt_ = 0;
  // A host that gets no more answers is in one of these two.
  std::set<int> dismissing_;
  std::set<int> dismissed_;
};

}  // namespace muster
