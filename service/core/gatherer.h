#pragma once

#include <functional>
#include <optional>
#include <set>

#include "service/core/attempt.h"
#include "service/core/shortfall.h"

namespace muster {

// Decides when an attempt has gathered enough, or never will.
//
// A seating that uses devices is only proposed at first. The agents take their
// host-wide locks, and if another job was quicker, they say what is free now and
// the job is seated again.
class Gatherer {
 public:
  // Each may destroy the gatherer.
  struct Callbacks {
    std::function<void(Seating)> seated;
    std::function<void(v1::Verdict)> failed;
    // proposal() has changed.
    std::function<void()> proposed;
  };

  Gatherer(Context& context, const record::Job& job, Roster& roster, Seating previous,
           bool replaceable, absl::Time last_arrival, Callbacks callbacks);

  // Members have come or gone. `arrival` is when the last one came.
  void RosterChanged(absl::Time arrival);
  void Reserved(Member& member, int64_t proposal, const v1::Inventory* inventory);

  // 0 and null while none is open.
  int64_t proposal_number() const { return proposal_ ? proposal_number_ : 0; }
  const Attempt* proposal() const { return proposal_ ? &*proposal_ : nullptr; }
  Shortfall Waiting() const;

 private:
  void Consider();
  bool MoreMayCome() const;
  void Propose(Seating seating);
  void GiveUp(const absl::Status& why);

  Context& context_;
  const record::Job& job_;
  Roster& roster_;
  Seating previous_;
  // Agents other than a launcher's may join.
  const bool replaceable_;
  absl::Time last_arrival_;
  const Callbacks callbacks_;

  bool timed_out_ = false;
  // Why the members so far could not take the job.
  absl::Status misfit_;
  std::optional<Attempt> proposal_;
  int64_t proposal_number_ = 0;
  std::set<int> unanswered_;
  bool refused_ = false;
  Timer consider_;
  Timer settle_;
  Timer deadline_;
};

// Whether a job that has `tasks` workers and services on `nodes` agents could
// not be any larger.
bool IsFull(const v1::Shape& shape, int64_t tasks, int nodes);

// For a launcher's job: the verdict if, with the hosts that are lost, no wait can
// complete it. Costs O(tasks).
std::optional<v1::Verdict> FindHopeless(const record::Job& job, const Roster& roster);

}  // namespace muster
