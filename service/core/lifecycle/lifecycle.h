#pragma once

#include <memory>
#include <optional>

#include "service/core/attempt/placement_store.h"
#include "service/core/lifecycle/attempt_runner.h"
#include "service/core/lifecycle/gatherer.h"

namespace muster {

// Takes a live job from attempt to attempt. An attempt has a Gatherer until it is placed, and an
// AttemptRunner from then on. The lifecycle owns whichever there is.
class Lifecycle {
 public:
  // Follow with Begin() or Restore().
  Lifecycle(JobContext& context, Roster& roster, JobProgress& progress)
      : context_(context), roster_(roster), progress_(progress) {}
  void Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts);
  // The roster and the progress must have been restored first.
  absl::Status Restore(const JobRows& rows);

  // Lets the gatherer or the runner act, and returns what has happened since the last call.
  StepOutcome Step();
  // Destroys the attempt that Step() has ended with `restart`, and begins to gather the next.
  void Restart(v1::Verdict verdict);

  // The member has become available. A running job may give it a sidecar, or grow.
  void MemberArrived(const Member& member);
  void HealthReported(const Member& member, const v1::Health& health);
  // A member is lost, or has left.
  void MemberGone();
  // Stops the whole job. `reason` completes "stopped ...".
  void Stop(int signal, v1::StopJobRequest::Force force, absl::string_view reason);
  // Ends a job that has no task running, at the next step. The first verdict stands.
  void End(v1::Verdict verdict);
  bool ending() const { return verdict_.has_value(); }

  // What the member is to do, or nothing while the attempt has neither placement nor proposal.
  std::optional<v1::Wanted> WantedOf(const Member& member) const;
  // Exactly one of these two is not null. Step() and Restart() may destroy it.
  Gatherer* gatherer() const { return gatherer_.get(); }
  AttemptRunner* runner() const { return runner_.get(); }
  const HealthChecks& health() const { return health_; }
  // The runner's attempt, or null.
  const Attempt* attempt() const { return runner_ ? &runner_->attempt() : nullptr; }

  void CheckInvariants() const;

 private:
  void Gather(JobPlacement previous);
  void Run(JobPlacement placement);
  void AssignLateSidecars(const Member& member);
  void ConsiderGrowth();
  void ScheduleGrowth();
  void OnHealthChanged();

  JobContext& context_;
  Roster& roster_;
  JobProgress& progress_;
  PlacementStore placement_store_{context_};
  HealthChecks health_{context_, roster_};
  std::unique_ptr<Gatherer> gatherer_;
  std::unique_ptr<AttemptRunner> runner_;
  std::optional<v1::Verdict> verdict_;
  absl::Time last_arrival_ = context_.now();
  Timer growth_timer_{context_.timers};
};

}  // namespace muster
