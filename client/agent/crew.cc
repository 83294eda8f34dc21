#include "client/agent/crew.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "client/agent/host/network.h"
#include "client/agent/task/task_spec.h"
#include "proto/tasks.h"

namespace muster {

void Crew::SetWanted(v1::Wanted wanted) {
  if (wanted.attempt() < wanted_.attempt()) return;
  if (wanted.attempt() == wanted_.attempt() && !wanted.has_spec()) {
    wanted.set_allocated_spec(wanted_.release_spec());
  }
  wanted_ = std::move(wanted);
  follow_at_ = 0;
}

void Crew::Stop(v1::Assignment::Want want, int signal) {
  least_want_ = std::max(least_want_, want);
  for (Slot& slot : slots_) {
    if (slot.busy()) slot.Demand(want, signal);
  }
}

void Crew::Signal(int signal) {
  for (Slot& slot : slots_) slot.Signal(signal);
}

void Crew::SetLease(double until) {
  lease_until_ = until;
  for (Slot& slot : slots_) slot.SetLease(until);
}

void Crew::Measure() {
  for (Slot& slot : slots_) slot.Measure();
}

void Crew::LimitDraining(double progress_at, double patience_s, const std::string& why,
                         Poller& poller) {
  for (Slot& slot : slots_) {
    if (!slot.draining()) continue;
    const double deadline = std::max(progress_at, slot.since()) + patience_s;
    poller.WakeAt(deadline);
    if (MonotonicSeconds() >= deadline) slot.GiveUpDraining(why);
  }
}

void Crew::NoteStored(const StoredStream& stream) {
  for (Slot& slot : slots_) slot.NoteStored(stream);
}

void Crew::Watch(Poller& poller) {
  const bool read_output = sink_.WantsMore(poller);
  for (Slot& slot : slots_) {
    slot.Watch(poller, read_output);
    if (slot.orphaned()) poller.WakeAt(MonotonicSeconds() + kKillRoundS);
  }
  if (attempt_ == wanted_.attempt() || !busy()) poller.WakeAt(follow_at_);
}

void Crew::Advance() {
  BuryOrphans();
  if (ports_released_ && !busy()) RenewPorts();
  if (MonotonicSeconds() < follow_at_) return;
  if (attempt_ != wanted_.attempt()) {
    // The server has given up on these, and two attempts must never run at once.
    for (Slot& slot : slots_) {
      if (slot.busy()) slot.Demand(v1::Assignment::KILL, SIGKILL);
    }
    if (busy()) return;
    BeginAttempt();
  }
  follow_at_ = kNever;
  const bool held = premises_.devices->Hold(wanted_.placement());
  if (wanted_.proposal() != 0) {
    answer_.emplace().set_proposal(wanted_.proposal());
    if (!held) *answer_->mutable_inventory() = premises_.devices->Inventory();
  }
  for (const v1::Assignment& assignment : wanted_.placement().assignments()) Follow(assignment);
  DeliverSignals();
}

void Crew::BeginAttempt() {
  attempt_ = wanted_.attempt();
  attempt_at_ = MonotonicSeconds();
  next_launch_at_ = 0;
  delivered_signals_.clear();
  premises_.facts.interface.clear();
  for (Slot& slot : slots_) slot.Clear();
}

void Crew::Follow(const v1::Assignment& assignment) {
  if (assignment.slot() < 0 || assignment.slot() >= std::ssize(slots_)) return;
  Slot& slot = slots_[assignment.slot()];
  v1::Assignment::Want want = assignment.want();
  if (want == v1::Assignment::RESERVE) return;
  want = std::max(want, least_want_);
  if (want == v1::Assignment::RUN && slot.want() < want) want = ClearToRun(assignment);
  if (slot.assigned()) return slot.Demand(want, wanted_.stop_signal());

  slot.Assign({.attempt = wanted_.attempt(),
               .attempt_at = attempt_at_,
               .task = assignment.task(),
               .sink = &sink_,
               .oom = &*premises_.oom});
  if (want >= v1::Assignment::STOP) return slot.Skip();
  Launch(assignment, want);
}

void Crew::Launch(const v1::Assignment& assignment, v1::Assignment::Want want) {
  HostFacts& host = premises_.facts;
  if (host.interface.empty()) host.interface = InterfaceWith(wanted_.placement().host());
  Slot& slot = slots_[assignment.slot()];
  absl::StatusOr<PreparedTask> task = PrepareTask({plan_, host, job_, wanted_, assignment});
  if (!task.ok()) return slot.FailToLaunch(task.status());
  // One keeper stays, to remove the host's scratch directory should the agent be killed.
  task->spec.set_last(assignment.slot() != 0 && !MayRestart());
  slot.Launch(*std::move(task), want, lease_until_,
              assignment.reads_stdin() ? input_.TaskEnd() : -1);
}

v1::Assignment::Want Crew::ClearToRun(const v1::Assignment& assignment) {
  if (MonotonicSeconds() < next_launch_at_) {
    follow_at_ = next_launch_at_;
    return v1::Assignment::INIT;
  }
  next_launch_at_ = MonotonicSeconds() + plan_.launch_delay_s();
  if (plan_.release_port()) {
    premises_.ports[assignment.slot()].Release();
    if (assignment.has_rank() && assignment.rank() == 0) premises_.ports.back().Release();
    ports_released_ = true;
  }
  return v1::Assignment::RUN;
}

void Crew::DeliverSignals() {
  for (const v1::SignalOrder& order : wanted_.signals()) {
    if (!delivered_signals_.insert(order.id()).second) continue;
    for (Slot& slot : slots_) {
      if (slot.busy() && Matches(order.tasks(), slot.task())) slot.Signal(order.signal());
    }
  }
}

void Crew::BuryOrphans() {
  if (std::ranges::none_of(slots_, &Slot::orphaned)) return;
  const std::vector<Process> left = premises_.KillOrphans();
  for (Slot& slot : slots_) {
    if (slot.orphaned() && (left.empty() || MonotonicSeconds() > slot.since() + kKillPatienceS)) {
      slot.EndOrphans(left);
    }
  }
}

// A port that a task has served on stays closed to a plain bind() for a minute, so
// the next attempt gets another. If none is free, it tries its luck with the old.
void Crew::RenewPorts() {
  ports_released_ = false;
  if (!MayRestart() || least_want_ >= v1::Assignment::STOP) return;
  const std::vector<int> before = premises_.PortNumbers();
  for (HeldPort& port : premises_.ports) {
    port.Renew(plan_.first_port(), plan_.last_port()).IgnoreError();
  }
  ports_changed_ = premises_.PortNumbers() != before;
}

bool Crew::MayRestart() const {
  return job_.policy().max_restarts() > 0 || job_.shape().min_nodes() != job_.shape().max_nodes();
}

std::vector<int> Crew::TakeNewPorts() {
  return std::exchange(ports_changed_, false) ? premises_.PortNumbers() : std::vector<int>();
}

bool Crew::busy() const { return std::ranges::any_of(slots_, &Slot::busy); }

bool Crew::alone() const { return IsLoopback(wanted_.placement().host()); }

bool Crew::forced() const {
  return std::ranges::any_of(slots_,
                             [](const Slot& slot) { return slot.want() >= v1::Assignment::KILL; });
}

bool Crew::lease_expired() const { return std::ranges::any_of(slots_, &Slot::lease_expired); }

bool Crew::terminated() const { return std::ranges::any_of(slots_, &Slot::terminated); }

Slot::News Crew::news() const {
  if (answer_) return Slot::News::kNow;
  Slot::News news = Slot::News::kNone;
  // The job may be waiting for this host alone.
  bool all_wait = true;
  for (const Slot& slot : slots_) {
    news = std::max(news, slot.news());
    // Whoever sees a task's output expects to find it running.
    if (slot.news() == Slot::News::kSoon && slot.busy() && slot.has_printed())
      return Slot::News::kNow;
    all_wait &= !slot.busy() || slot.state().phase() == v1::TaskState::READY;
  }
  return news == Slot::News::kSoon && all_wait ? Slot::News::kNow : news;
}

void Crew::TakeNews(v1::AgentReport& report) {
  if (answer_) report.MergeFrom(*std::exchange(answer_, std::nullopt));
  report.set_attempt(attempt_.value_or(0));
  for (int i = 0; i < std::ssize(slots_); ++i) {
    if (slots_[i].news() == Slot::News::kNone) continue;
    v1::SlotReport& entry = *report.add_slots();
    entry.set_slot(i);
    *entry.mutable_state() = slots_[i].state();
    slots_[i].MarkReported();
  }
}

std::vector<std::string> Crew::Notes() const {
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

}  // namespace muster
