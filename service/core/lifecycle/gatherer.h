#pragma once

#include <optional>
#include <set>

#include "service/core/attempt/attempt.h"
#include "service/core/lifecycle/health_checks.h"
#include "service/core/lifecycle/resource_wait.h"
#include "service/core/membership/shortfall.h"

namespace muster {

// Decides when enough agents have come to place an attempt, or that they never will.
// A restart first backs off, and the hosts of a placement check their health before it stands.
//
// A placement that uses devices or CPUs is only proposed at first. The agents take their host-wide
// locks. If another job was quicker, they say what is free now, and the tasks are placed again.
// Under --wait-free the job then gives back what it has locked, if it has to wait.
class Gatherer {
 public:
  struct Outcome {
    // Waiting() or Obstacle() may have changed.
    bool changed = false;
    // There is a new proposal(), or a new release_number().
    bool proposed = false;
    // When either of these is set, the gatherer has finished.
    std::optional<JobPlacement> placement;
    std::optional<v1::Verdict> failure;
  };

  // Tasks keep their `previous` hosts where they can. With `accepts_new_hosts`, agents other than
  // those that a launcher named are worth waiting for. Nothing is placed for `back_off`, and the
  // time for registering begins after it.
  Gatherer(JobContext& context, Roster& roster, HealthChecks& health, JobPlacement previous,
           bool accepts_new_hosts, absl::Duration back_off);

  // A member has become available, or is no longer so.
  void RosterChanged();
  // A member is lost or has left, which may leave too few to wait for.
  void MemberGone();
  // The member has answered a proposal. It sends an `inventory` only if a lock was refused.
  void Reserved(const Member& member, int64_t proposal, const v1::Inventory* inventory);
  // Acts on all that has happened. `last_arrival` is when a member last became available.
  Outcome Step(absl::Time last_arrival);

  // The open proposal and its number. They are null and 0 while there is none.
  const Attempt* proposal() const { return proposal_ ? &*proposal_ : nullptr; }
  int64_t proposal_number() const { return proposal_ ? proposal_number_ : 0; }
  // While this is not 0, the agents are sent an empty proposal of this number, which has them
  // release their devices.
  int64_t release_number() const { return released_ ? proposal_number_ : 0; }
  const JobPlacement& previous() const { return previous_; }
  // Who is missing. Costs O(tasks).
  Shortfall Waiting() const;
  // What holds the attempt up other than missing agents, in words. It may be empty.
  std::string Obstacle() const;

  void CheckInvariants() const;

 private:
  void Reconsider();
  Outcome TryToPlace(absl::Time last_arrival);
  bool MoreMayCome() const;
  // Whether it is too early to place the job on those who are here. If so, an arrival or a timer
  // has it reconsidered.
  bool WaitForMore(absl::Time last_arrival);
  // Whether the placement has to wait for its hosts to check their health.
  bool WaitForHealth(const JobPlacement& placement);
  // Whether it has a bad host, and a login is under way that may bring a better one.
  bool WaitForSpare(const JobPlacement& placement, absl::Time last_arrival);
  // Returns whether that time is still to come. If so, the timer has the job reconsidered then.
  bool WaitUntil(absl::Time time, Timer& timer);
  Outcome Propose(JobPlacement placement);
  Outcome WaitForResources();
  void ArmDeadline(double timeout_s);
  v1::Verdict GiveUpAtDeadline() const;
  v1::Verdict GiveUpOnMisfit() const;

  JobContext& context_;
  Roster& roster_;
  HealthChecks& health_;
  const JobPlacement previous_;
  const bool accepts_new_hosts_;

  // These say what the next Step() has to look at.
  bool changed_ = false;
  bool reconsider_ = false;
  bool member_gone_ = false;
  bool reservation_timed_out_ = false;

  // The time for registering is over.
  bool timed_out_ = false;
  // Why the tasks did not fit on the members at the last try.
  absl::Status misfit_;
  std::optional<Attempt> proposal_;
  int64_t proposal_number_ = 0;
  // The members that have yet to answer the proposal, and whether any has refused it.
  std::set<int> unanswered_;
  bool refused_ = false;
  // Only resources that others have were missing at the last try.
  bool waits_for_resources_ = false;
  bool released_ = false;
  ResourceWait resource_wait_{context_, [this] { RosterChanged(); }};
  bool awaits_health_ = false;
  // Until when the job waits for answers that can change nothing. It is set by the first question.
  std::optional<absl::Time> brief_wait_until_;
  Timer brief_wait_timer_{context_.timers};
  Timer spare_timer_{context_.timers};
  Timer back_off_timer_{context_.timers};
  Timer settle_timer_{context_.timers};
  Timer deadline_{context_.timers};
};

// Whether a job that has `tasks` workers and services on `nodes` agents could not be any larger.
bool IsFull(const v1::Shape& shape, int64_t tasks, int nodes);

}  // namespace muster
