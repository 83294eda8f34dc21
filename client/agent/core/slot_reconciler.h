#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/agent/core/effects.h"
#include "client/agent/core/lease.h"
#include "client/agent/core/slot.h"
#include "client/agent/plan.pb.h"

namespace muster {

// Brings all of an agent's slots to the state that the server wants, and never runs two attempts at
// once. Everything that the constructor is given must outlive it.
class SlotReconciler {
 public:
  SlotReconciler(AgentContext& context, const AgentPlan& plan, const v1::RegisterResponse& job,
                 const Lease& lease, int slot_count);

  void SetWanted(v1::Wanted wanted);
  // The job has reached that attempt. Kills the tasks of earlier ones, and starts no more of them.
  void AbandonBefore(int attempt);
  // Asks at least `want` of every task, now and later, whatever the server wants.
  void Stop(v1::Assignment::Want want, int signal);

  // Lets the tasks start that AgentEffects::check_gpus has held back.
  void GpusChecked();

  // Does what is due. Call it after every event, and again by NextDeadline().
  void Advance();
  absl::Time NextDeadline() const;

  const v1::Wanted& wanted() const { return wanted_; }
  // Returns the attempt that the slots describe.
  int attempt() const { return attempt_.value_or(0); }
  std::vector<Slot>& slots() { return slots_; }
  const std::vector<Slot>& slots() const { return slots_; }
  bool busy() const;
  // Whether any task is to be killed without its grace.
  bool killing() const;

  Urgency urgency() const;
  // Adds the attempt, and the slots that have changed. With `all`, adds each that has a task.
  void FillReport(bool all, v1::AgentReport& report);
  // Describes failed finalizers and other problems, for a verdict that the agent makes itself.
  std::vector<std::string> Notes() const;

  void CheckInvariants() const;

 private:
  void EmptySlots();
  void Reconcile();
  void Reconcile(const v1::Assignment& assignment);
  bool TakeTurnToRun(const v1::Assignment& assignment);
  void DeliverSignals();
  bool has_orphans() const;

  AgentContext& context_;
  const AgentPlan& plan_;
  const v1::RegisterResponse& job_;
  const Lease& lease_;
  const int slot_count_;

  v1::Wanted wanted_;
  // When `wanted_` must next be compared with the slots.
  absl::Time reconcile_at_ = absl::InfiniteFuture();
  v1::Assignment::Want least_want_ = v1::Assignment::RESERVE;
  absl::Time kill_orphans_at_ = absl::InfinitePast();
  bool ports_released_ = false;

  // The rest belongs to one attempt.
  std::optional<int> attempt_;
  std::vector<Slot> slots_;
  bool awaits_gpu_check_ = false;
  // --launch-delay holds the next command back until this time.
  absl::Time next_launch_at_;
  std::set<std::string> delivered_signals_;
  // The ids of probes rise, so this tells which have been begun.
  int64_t last_probe_ = 0;
};

}  // namespace muster
