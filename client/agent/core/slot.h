#pragma once

#include <algorithm>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/agent/core/effects.h"

namespace muster {

// How soon the server must hear of a change.
enum class Urgency { kNone, kWithHeartbeat, kSoon, kNow };

// One slot's task in one attempt, as the agent sees it. Each attempt has new Slot objects.
class Slot {
 public:
  // Stages only advance, and may be skipped.
  enum class Stage {
    kEmpty,
    // A keeper runs the task.
    kWithKeeper,
    // The keeper was lost, and the task's processes have become the agent's children.
    kOrphaned,
    // The tree is gone, and the server has not yet acknowledged the last output.
    kDraining,
    kEnded,
  };

  // What a task is started with, besides its assignment.
  struct Launch {
    v1::Assignment::Want want = v1::Assignment::RUN;
    // An order that holds only the lease.
    KeeperOrder lease;
    absl::Duration grace;
    bool has_finalizer = false;
    bool last_task = false;
  };

  // The task's times are counted from now. `context` must outlive the slot.
  Slot(AgentContext& context, int number)
      : context_(context), number_(number), attempt_at_(context.now) {}

  // An empty slot takes a task with one of these two.
  void Start(const v1::Assignment& assignment, const Launch& launch);
  void Skip(const v1::TaskId& task);

  // These send an order if a keeper runs the task, and otherwise do nothing.
  void RaiseWant(v1::Assignment::Want want, int stop_signal);
  void Signal(int signal);
  void SetLease(const KeeperOrder& lease);
  void Measure();

  // These are the events that AgentCore describes.
  void FailedToStart(const absl::Status& why);
  void KeeperReported(const v1::TaskState& reported);
  void KeeperLost(const std::string& how, std::string stderr_tail);
  void OrphansKilled(const std::string& survivors);
  void ProgressChanged(bool no_progress, const v1::WaitHistory& history);
  void GpuUseMeasured(const v1::GpuUse* use);
  void Lingers(v1::TaskError error);
  void Printed() { has_printed_ = true; }
  void OutputEnded(int streams);
  void StreamStored(int64_t dropped_bytes);

  void GiveUpDraining(const std::string& why);
  // Does what is due. Call it again by NextDeadline().
  void Advance();
  absl::Time NextDeadline() const { return std::min(measure_at_, KeeperDeadline()); }

  int number() const { return number_; }
  Stage stage() const { return stage_; }
  // Returns when the slot became orphaned, or began to drain.
  absl::Time stage_since() const { return stage_since_; }
  bool busy() const { return stage_ != Stage::kEmpty && stage_ != Stage::kEnded; }
  bool has_printed() const { return has_printed_; }
  const v1::TaskId& task() const { return task_; }
  const v1::TaskState& state() const { return state_; }
  v1::Assignment::Want want() const { return want_; }
  Urgency urgency() const { return urgency_; }
  void MarkReported() { urgency_ = Urgency::kNone; }

  void CheckInvariants() const;

 private:
  void Order(KeeperOrder order);
  absl::Time KeeperDeadline() const;
  void SetExit(v1::Exit exit);
  void BeginDraining();
  void Enter(v1::TaskState::Phase phase);
  void RaiseUrgency(Urgency urgency) { urgency_ = std::max(urgency_, urgency); }

  AgentContext& context_;
  const int number_;
  const absl::Time attempt_at_;

  Stage stage_ = Stage::kEmpty;
  absl::Time stage_since_;
  v1::TaskId task_;
  Launch launch_;
  v1::Assignment::Want want_ = v1::Assignment::RESERVE;
  v1::TaskState state_;
  Urgency urgency_ = Urgency::kNone;
  bool has_printed_ = false;
  int unstored_streams_ = 0;
  // The task's usage is first measured at this time, since a heartbeat may be far off.
  absl::Time measure_at_ = absl::InfiniteFuture();
  // A keeper that has not ended the command by this time is stuck.
  absl::Time stopped_by_ = absl::InfiniteFuture();
};

}  // namespace muster
