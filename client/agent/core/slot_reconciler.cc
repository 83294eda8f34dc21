#include "client/agent/core/slot_reconciler.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/signals.h"
#include "client/agent/task/programs.h"
#include "client/keeper/timeouts.h"
#include "glog/logging.h"
#include "proto/policy.h"
#include "proto/tasks.h"

namespace muster {

SlotReconciler::SlotReconciler(AgentContext& context, const AgentPlan& plan,
                               const v1::RegisterResponse& job, const Lease& lease, int slot_count)
    : context_(context), plan_(plan), job_(job), lease_(lease), slot_count_(slot_count) {
  EmptySlots();
}

void SlotReconciler::EmptySlots() {
  slots_.clear();
  for (int number = 0; number < slot_count_; ++number) slots_.emplace_back(context_, number);
  next_launch_at_ = absl::InfinitePast();
  delivered_signals_.clear();
  last_probe_ = 0;
}

void SlotReconciler::SetWanted(v1::Wanted wanted) {
  VLOG(1) << "the server wants " << wanted.placement().assignments_size() << " tasks of attempt "
          << wanted.attempt() << (wanted.proposal() != 0 ? ", as a proposal" : "");
  if (wanted.attempt() < wanted_.attempt()) return;
  if (wanted.attempt() == wanted_.attempt() && !wanted.has_spec()) {
    wanted.set_allocated_spec(wanted_.release_spec());
  }
  wanted_ = std::move(wanted);
  reconcile_at_ = context_.now;
}

void SlotReconciler::AbandonBefore(int attempt) {
  if (wanted_.attempt() >= attempt) return;
  for (v1::Assignment& assignment : *wanted_.mutable_placement()->mutable_assignments()) {
    if (assignment.want() == v1::Assignment::RESERVE) continue;
    assignment.set_want(std::max(assignment.want(), v1::Assignment::KILL));
  }
  for (Slot& slot : slots_) slot.RaiseWant(v1::Assignment::KILL, SIGKILL);
}

void SlotReconciler::Stop(v1::Assignment::Want want, int signal) {
  least_want_ = std::max(least_want_, want);
  for (Slot& slot : slots_) slot.RaiseWant(want, signal);
}

void SlotReconciler::GpusChecked() {
  awaits_gpu_check_ = false;
  reconcile_at_ = context_.now;
}

void SlotReconciler::Advance() {
  for (Slot& slot : slots_) slot.Advance();
  if (has_orphans() && context_.now >= kill_orphans_at_) {
    context_.effects.kill_orphans = true;
    kill_orphans_at_ = context_.now + kKillInterval;
  }
  // A port that a task has served on stays closed to a plain bind() for a minute, so the next
  // attempt may need another.
  if (ports_released_ && !busy()) {
    ports_released_ = false;
    // Any job may grow, or leave a sick host, after an attempt that was cut short.
    const bool cut_short = std::ranges::any_of(slots_, [](const Slot& slot) {
      return slot.state().exit().code() != 0 || slot.want() >= v1::Assignment::STOP;
    });
    context_.effects.renew_ports = (cut_short || MayRestart(job_.shape(), job_.policy())) &&
                                   least_want_ < v1::Assignment::STOP;
  }
  if (context_.now >= reconcile_at_) Reconcile();
}

absl::Time SlotReconciler::NextDeadline() const {
  const bool awaits_old_attempt = attempt_ != wanted_.attempt() && busy();
  absl::Time deadline = awaits_old_attempt ? absl::InfiniteFuture() : reconcile_at_;
  if (has_orphans()) deadline = std::min(deadline, kill_orphans_at_);
  for (const Slot& slot : slots_) deadline = std::min(deadline, slot.NextDeadline());
  return deadline;
}

void SlotReconciler::Reconcile() {
  if (attempt_ != wanted_.attempt()) {
    // The server has given up on the tasks that still run.
    for (Slot& slot : slots_) slot.RaiseWant(v1::Assignment::KILL, SIGKILL);
    if (busy()) return;
    attempt_ = wanted_.attempt();
    EmptySlots();
    // The server assigns no devices to such tasks, so no proposal has the shell look at them.
    awaits_gpu_check_ = context_.effects.check_gpus = plan_.slot_per_gpu();
  }
  reconcile_at_ = absl::InfiniteFuture();
  context_.effects.lock_devices = true;
  for (const v1::Assignment& assignment : wanted_.placement().assignments()) Reconcile(assignment);
  DeliverSignals();
  for (const v1::Probe& probe : wanted_.probes()) {
    if (probe.id() <= last_probe_) continue;
    last_probe_ = probe.id();
    context_.effects.probes.push_back(probe);
  }
}

void SlotReconciler::Reconcile(const v1::Assignment& assignment) {
  if (assignment.slot() < 0 || assignment.slot() >= slot_count_) {
    LOG(WARNING) << "the server assigned slot " << assignment.slot() << ", which was not offered";
    return;
  }
  if (assignment.want() == v1::Assignment::RESERVE) return;
  Slot& slot = slots_[assignment.slot()];
  if (slot.stage() == Slot::Stage::kEnded) return;
  v1::Assignment::Want want = std::max(assignment.want(), least_want_);
  if (awaits_gpu_check_ && want < v1::Assignment::STOP) return;
  if (want == v1::Assignment::RUN && slot.want() < want && !TakeTurnToRun(assignment)) {
    want = v1::Assignment::INIT;
  }

  if (slot.busy()) {
    slot.RaiseWant(want, wanted_.stop_signal());
  } else if (want >= v1::Assignment::STOP) {
    slot.Skip(assignment.task());
  } else {
    const Program* program = FindProgram(plan_, assignment.task().role());
    // The first keeper stays, to remove the scratch directory should the agent be killed.
    const bool last_task = assignment.slot() != 0 && !MayRestart(job_.shape(), job_.policy());
    slot.Start(assignment, {.want = want,
                            .lease = lease_.ForKeeper(),
                            .grace = absl::Seconds(job_.policy().grace_s()),
                            .has_finalizer = program != nullptr && !program->finalizer().empty(),
                            .last_task = last_task});
  }
}

// Returns false while --launch-delay holds the command back. Otherwise releases its ports.
bool SlotReconciler::TakeTurnToRun(const v1::Assignment& assignment) {
  if (context_.now < next_launch_at_) {
    reconcile_at_ = next_launch_at_;
    return false;
  }
  next_launch_at_ = context_.now + absl::Seconds(plan_.launch_delay_s());
  if (plan_.release_port()) {
    ports_released_ = true;
    std::vector<int>& ports = context_.effects.release_ports;
    ports.push_back(assignment.slot());
    if (assignment.has_rank() && assignment.rank() == 0) ports.push_back(slot_count_);
  }
  return true;
}

void SlotReconciler::DeliverSignals() {
  for (const v1::SignalOrder& order : wanted_.signals()) {
    if (!delivered_signals_.insert(order.id()).second) continue;
    VLOG(1) << "relaying " << SignalName(order.signal()) << " from the server";
    for (Slot& slot : slots_) {
      if (Matches(order.tasks(), slot.task())) slot.Signal(order.signal());
    }
  }
}

bool SlotReconciler::busy() const { return std::ranges::any_of(slots_, &Slot::busy); }

bool SlotReconciler::has_orphans() const {
  return std::ranges::count(slots_, Slot::Stage::kOrphaned, &Slot::stage) > 0;
}

bool SlotReconciler::killing() const {
  return std::ranges::any_of(slots_,
                             [](const Slot& slot) { return slot.want() >= v1::Assignment::KILL; });
}

Urgency SlotReconciler::urgency() const {
  Urgency urgency = Urgency::kNone;
  bool all_wait = true;
  for (const Slot& slot : slots_) {
    urgency = std::max(urgency, slot.urgency());
    // Whoever sees a task's output expects to find it running.
    if (slot.urgency() == Urgency::kSoon && slot.busy() && slot.has_printed()) return Urgency::kNow;
    all_wait &= !slot.busy() || slot.state().phase() == v1::TaskState::READY;
  }
  // If no task here can move on by itself, the job may be waiting for this report alone.
  return urgency == Urgency::kSoon && all_wait ? Urgency::kNow : urgency;
}

void SlotReconciler::FillReport(bool all, v1::AgentReport& report) {
  report.set_attempt(attempt());
  for (Slot& slot : slots_) {
    if (all ? slot.stage() == Slot::Stage::kEmpty : slot.urgency() == Urgency::kNone) continue;
    v1::SlotReport& entry = *report.add_slots();
    entry.set_slot(slot.number());
    *entry.mutable_state() = slot.state();
    slot.MarkReported();
  }
}

std::vector<std::string> SlotReconciler::Notes() const {
  std::vector<std::string> notes;
  for (const Slot& slot : slots_) {
    const std::string name = TaskName(slot.task());
    if (const v1::Exit& exit = slot.state().finalizer(); exit.code() != 0) {
      notes.push_back(absl::StrCat("the finalizer of ", name, " failed with code ", exit.code(),
                                   exit.detail().empty() ? "" : ": ", exit.detail()));
    }
    for (const std::string& problem : slot.state().problems()) {
      notes.push_back(absl::StrCat(name, ": ", problem));
    }
  }
  return notes;
}

void SlotReconciler::CheckInvariants() const {
  CHECK_LE(attempt(), wanted_.attempt());
  for (const Slot& slot : slots_) {
    slot.CheckInvariants();
    if (!slot.busy()) continue;
    CHECK_GE(slot.want(), least_want_);
    if (attempt_ != wanted_.attempt()) CHECK_GE(slot.want(), v1::Assignment::KILL);
  }
}

}  // namespace muster
