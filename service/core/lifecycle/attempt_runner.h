#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "service/core/lifecycle/exit_events.h"
#include "service/core/lifecycle/fence.h"
#include "service/core/lifecycle/inquiry.h"
#include "service/core/lifecycle/report_limits.h"
#include "service/core/lifecycle/restart.h"
#include "service/core/lifecycle/stall_watch.h"
#include "service/core/lifecycle/step_outcome.h"
#include "service/core/lifecycle/user_hints.h"
#include "service/core/watch/prober.h"

namespace muster {

// Takes one placed attempt from init to its end:
//
//   INITIALIZING → RUNNING → STOPPING: first workers and services, then sidecars
//
// It stops the attempt when the deciding tasks have finished, or when there is a cause. A failure
// that only reports trouble with a peer is no cause: it opens an inquiry, which is then judged.
class AttemptRunner {
 public:
  // The runner carries on from the phase in `progress`.
  AttemptRunner(JobContext& context, Roster& roster, JobProgress& progress, HealthChecks& health,
                JobPlacement placement);

  const Attempt& attempt() const { return attempt_; }
  Prober& prober() { return prober_; }
  Fence& fence() { return fence_; }
  // Whether the commands run, and none has failed.
  bool healthy() const {
    return progress_->phase() == v1::JobStatus::RUNNING && !inquiry_.opened();
  }
  // Why another attempt follows. Call it once Step() has said that one does.
  const RestartDecision& restart() const { return *restart_; }
  // What the task's agent is to do with it now.
  v1::Assignment::Want Want(const Task& task) const;
  // Whether the job depends on a task of the member that is not closed.
  bool Needs(const Member& member) const;

  void Report(const Member& member, const v1::SlotReport& report);
  // Ends all the member's tasks with the exit in its record.
  void ApplyRecordedExit(const Member& member);
  void MemberLost(const Member& member);
  // Stops the attempt if it needs the member, which is out of touch.
  void StopForHost(const Member& member);
  // Members have come or gone, which may change whether the job restarts.
  void RosterChanged();
  // Gives a slot to an unplaced sidecar. `place` is its place in Attempt::tasks().
  void AssignLate(int place, const Member& member, int slot);
  void NoteOutput(const v1::TaskId& id);
  // The tasks have waited for each other since that time.
  void NoteHang(EarlierHang hang, absl::Time since);
  // The agent says that the task in that slot has printed, though the output may be held up.
  void NotePrinting(const Member& member, int slot);
  // Fails if the request names a task that the attempt does not have.
  absl::Status Signal(const v1::SignalJobRequest& request);
  // Stops this attempt, after which the job may restart. The first cause stands, unless it was
  // only inferred.
  void Stop(v1::Verdict cause);
  // Stops this attempt and the job. `force` is STOP, KILL or ABANDON.
  void StopJob(v1::Verdict cause, int signal, v1::Assignment::Want force);

  // Moves an open inquiry on. Call it before each Step(). `question` asks about all the tasks.
  void Inquire(const std::function<Prober::Question()>& question);
  // Moves the attempt on, and returns what has happened since the last call.
  StepOutcome Step();
  void CheckInvariants() const;

 private:
  void Apply(const Task& task, v1::TaskState state);
  void OnExit(const Task& task);
  // The task has exited with an error, or lives on after an uncaught exception.
  void OnFailure(const Task& task);
  void BeginStopping();
  // Returns when the attempt, which is being stopped, was last known to be well.
  absl::Time WellUntil() const;
  void StepWhileRunning();
  void StepWhileStopping();
  void StopSidecars(bool at_once);
  // Nobody reports on an unmanaged task, so it is taken to follow the attempt's phases.
  void SetPhaseIfUnmanaged(const Task& task, v1::TaskState::Phase phase);
  // Whether the next attempt could do without one of this one's hosts.
  bool MayMove() const;
  v1::Verdict CurrentVerdict() const;
  void End();

  JobContext& context_;
  Roster& roster_;
  JobProgress& progress_;
  HealthChecks& health_;
  Attempt attempt_;
  UserHints hints_{context_, attempt_, progress_};
  ExitEvents exit_events_{context_, attempt_};
  Prober prober_{context_, attempt_};
  Fence fence_{context_, roster_, attempt_, MayMove()};
  StallWatch stall_watch_{context_, roster_, attempt_};
  StepOutcome outcome_;

  Inquiry inquiry_{context_, attempt_, prober_};
  // The stored cause comes from `inquiry_`, and not from before a restart of the server.
  bool cause_is_judged_ = false;
  LastWordsBudget last_words_;
  // When the latest hang began.
  absl::Time hang_since_ = absl::InfiniteFuture();
  // When a host that the attempt needs, and has lost, was last heard.
  absl::Time silent_since_ = absl::InfiniteFuture();
  // This is kept between steps, because deciding can cost O(tasks).
  std::optional<RestartDecision> restart_;
  // By role: whether its sidecars have been told to stop.
  std::vector<bool> sidecar_stopped_;
  std::deque<Timer> linger_timers_;
  // These mark what is done only once while stopping.
  bool unmanaged_ended_ = false;
  bool health_expired_ = false;
  bool failure_announced_ = false;
  bool fence_announced_ = false;
};

}  // namespace muster
