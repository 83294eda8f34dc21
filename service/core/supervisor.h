#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "service/core/advisor.h"
#include "service/core/attempt.h"
#include "service/core/journal.h"

namespace muster {

// Takes one placed attempt from init to its end:
//
//   INITIALIZING → RUNNING → STOPPING: workers and services, then sidecars
//
// It stops the attempt when the deciding tasks have finished, or when there is a
// cause. A failure that only reports a lost peer is no cause: the task at fault
// gets a moment to finish its own last words.
class Supervisor {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // Of every member if null.
    virtual void WantsChanged(const Member* member) = 0;
    virtual void TaskExited(const v1::TaskId& task) = 0;
    // Nothing that a task waits for can be expected any more.
    virtual void AttemptFailed(const std::string& why) = 0;
    // Asked once the workers and services are closed, and again after a change.
    virtual bool WillRestart(const v1::Verdict& verdict) = 0;
    // Every task is closed. With `restart`, none can be running. May destroy the supervisor.
    virtual void AttemptEnded(v1::Verdict verdict, bool restart) = 0;
  };

  // Carries on from the journal's phase.
  Supervisor(Context& context, const record::Job& job, Roster& roster, Journal& journal,
             Seating seating, Observer& observer);

  Attempt& attempt() { return attempt_; }
  const Attempt& attempt() const { return attempt_; }
  v1::Assignment::Want Want(const Task& task) const;

  void Report(const Member& member, const v1::SlotReport& report);
  // Ends the tasks of an unmanaged member with the exit in its record.
  void Finish(const Member& member);
  void MemberLost(const Member& member);
  // Whether the job depends on a task of the member that is not closed.
  bool Needs(const Member& member) const;
  void SeatLate(Task& task, const Member& member, int slot);
  void NoteOutput(const v1::TaskId& id);

  // Stops the attempt. The first cause stands.
  void Stop(v1::Verdict cause);
  // Something that WillRestart() or Want() depends on has changed.
  void Reconsider();

 private:
  void Apply(Task& task, v1::TaskState state);
  void OnExit(Task& task);
  void Step();
  void StartCommands();
  void BeginStopping();
  void StopSidecars(bool at_once);
  void StartUnmanaged(Task& task);
  void EndUnmanaged(Task& task);
  void AwaitOutput();
  void Fence(const Member& member);
  v1::Verdict Outcome() const;
  bool stopping() const { return journal_->phase() == v1::JobStatus::STOPPING; }

  Context& context_;
  const record::Job& job_;
  Roster& roster_;
  Journal& journal_;
  Observer& observer_;
  Attempt attempt_;
  Advisor advisor_;

  std::vector<const Task*> secondary_;
  // How many more tasks' last words to keep, of those that blame a peer and of the rest.
  std::array<int, 2> tails_left_ = {100, 100};
  absl::Time last_output_;
  std::optional<bool> will_restart_;
  // By role.
  std::vector<bool> sidecar_stopped_;
  std::deque<Timer> lingering_;
  // By number: lost members whose tasks may still run.
  std::map<int, Timer> fences_;
  // What Step() does only once.
  bool unmanaged_ended_ = false;
  bool failure_announced_ = false;
  bool fence_announced_ = false;
  Timer step_;
  Timer last_words_;
  Timer stall_;
};

}  // namespace muster
