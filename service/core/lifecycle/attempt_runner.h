#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "service/core/lifecycle/exit_events.h"
#include "service/core/lifecycle/restart.h"
#include "service/core/lifecycle/step_outcome.h"
#include "service/core/lifecycle/user_hints.h"
#include "service/core/watch/prober.h"

namespace muster {

// Takes one placed attempt from init to its end:
//
//   INITIALIZING → RUNNING → STOPPING: first workers and services, then sidecars
//
// It stops the attempt when the deciding tasks have finished, or when there is a cause. A failure
// that only reports a lost peer is no cause: the task at fault gets a moment to exit by itself.
class AttemptRunner {
 public:
  // The runner carries on from the phase in `progress`.
  AttemptRunner(JobContext& context, const Roster& roster, JobProgress& progress,
                JobPlacement placement);

  const Attempt& attempt() const { return attempt_; }
  Prober& prober() { return prober_; }
  // Whether the commands run, and none has failed.
  bool healthy() const {
    return progress_->phase() == v1::JobStatus::RUNNING && secondary_.empty();
  }
  // What the task's agent is to do with it now.
  v1::Assignment::Want Want(const Task& task) const;
  // Whether the job depends on a task of the member that is not closed.
  bool Needs(const Member& member) const;

  void Report(const Member& member, const v1::SlotReport& report);
  // Ends all the member's tasks with the exit in its record.
  void ApplyRecordedExit(const Member& member);
  void MemberLost(const Member& member);
  // Members have come or gone, which may change whether the job restarts.
  void RosterChanged();
  // Gives a slot to an unplaced sidecar. `place` is its place in Attempt::tasks().
  void AssignLate(int place, const Member& member, int slot);
  void NoteOutput(const v1::TaskId& id);
  // Fails if the request names a task that the attempt does not have.
  absl::Status Signal(const v1::SignalJobRequest& request);
  // Stops this attempt, after which the job may restart. The first cause stands.
  void Stop(v1::Verdict cause);
  // Stops this attempt and the job. `force` is STOP, KILL or ABANDON.
  void StopJob(v1::Verdict cause, int signal, v1::Assignment::Want force);

  // Moves the attempt on, and returns what has happened since the last call.
  StepOutcome Step();
  void CheckInvariants() const;

 private:
  void Apply(const Task& task, v1::TaskState state);
  void OnExit(const Task& task);
  void BeginStopping();
  void StepWhileRunning();
  void StepWhileStopping();
  void StopSidecars(bool at_once);
  // Nobody reports on an unmanaged task, so it is taken to follow the attempt's phases.
  void SetPhaseIfUnmanaged(const Task& task, v1::TaskState::Phase phase);
  void ArmStallTimer();
  // Keeps the next attempt from starting while tasks on the lost member may still be running.
  void Fence(const Member& member);
  v1::Verdict CurrentVerdict() const;
  void End();

  JobContext& context_;
  const Roster& roster_;
  JobProgress& progress_;
  Attempt attempt_;
  UserHints hints_{context_, attempt_, progress_};
  ExitEvents exit_events_{context_, attempt_};
  Prober prober_{context_, attempt_};
  StepOutcome outcome_;

  // The tasks that failed for want of a peer, or were stopped without an order, as that was heard.
  std::vector<const Task*> secondary_;
  // How many more stderr tails to keep: of tasks that blame no peer, and of those that do.
  std::array<int, 2> tails_left_ = {100, 100};
  // When a worker or service last printed.
  absl::Time last_output_ = context_.now();
  // This is kept between steps, because deciding can cost O(tasks).
  std::optional<RestartDecision> restart_;
  // By role: whether its sidecars have been told to stop.
  std::vector<bool> sidecar_stopped_;
  std::deque<Timer> linger_timers_;
  // By member's number: a timer for when its tasks must have stopped.
  std::map<int, Timer> fences_;
  // These mark what is done only once while stopping.
  bool unmanaged_ended_ = false;
  bool failure_announced_ = false;
  bool fence_announced_ = false;
  Timer culprit_timer_{context_.timers};
  Timer stall_timer_{context_.timers};
};

}  // namespace muster
