#include "client/agent/core/slot.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/units.h"
#include "client/keeper/timeouts.h"
#include "glog/logging.h"
#include "proto/limits.h"
#include "proto/tasks.h"

namespace muster {

void Slot::Start(const v1::Assignment& assignment, const Launch& launch) {
  VLOG(1) << "starting " << TaskName(assignment.task()) << " in slot " << number_ << " with "
          << v1::Assignment::Want_Name(launch.want);
  stage_ = Stage::kWithKeeper;
  task_ = assignment.task();
  launch_ = launch;
  want_ = launch.want;
  KeeperOrder order = launch.lease;
  order.set_want(launch.want);
  order.set_last_task(launch.last_task);
  context_.effects.orders.push_back({number_, std::move(order), assignment});
}

void Slot::Skip(const v1::TaskId& task) {
  task_ = task;
  Enter(v1::TaskState::ENDED);
}

void Slot::Order(KeeperOrder order) {
  if (stage_ == Stage::kWithKeeper) context_.effects.orders.push_back({number_, std::move(order)});
}

void Slot::RaiseWant(v1::Assignment::Want want, int stop_signal) {
  if (!busy() || want <= want_) return;
  VLOG(1) << "ordering " << v1::Assignment::Want_Name(want) << " for " << TaskName(task_);
  want_ = want;
  KeeperOrder order;
  order.set_want(want);
  order.set_stop_signal(stop_signal);
  Order(std::move(order));
  if (want >= v1::Assignment::STOP) stopped_by_ = context_.now + 3 * kKillTimeout;
  if (want == v1::Assignment::STOP) stopped_by_ += launch_.grace;
}

void Slot::Signal(int signal) {
  KeeperOrder order;
  order.set_signal(signal);
  Order(std::move(order));
}

// A task that is being killed may belong to an attempt that the lease no longer covers.
void Slot::SetLease(const KeeperOrder& lease) {
  if (want_ < v1::Assignment::KILL) Order(lease);
}

void Slot::Measure() {
  KeeperOrder order;
  order.set_measure(true);
  Order(std::move(order));
}

// A finalizer may take as long as it needs, unless it has been abandoned.
absl::Time Slot::KeeperDeadline() const {
  const bool in_finalizer = state_.phase() == v1::TaskState::FINALIZING && launch_.has_finalizer &&
                            want_ != v1::Assignment::ABANDON;
  return stage_ == Stage::kWithKeeper && !in_finalizer ? stopped_by_ : absl::InfiniteFuture();
}

void Slot::Advance() {
  if (context_.now >= measure_at_) {
    measure_at_ = absl::InfiniteFuture();
    Measure();
  }
  if (context_.now >= KeeperDeadline()) context_.effects.overdue_keepers.push_back(number_);
}

void Slot::FailedToStart(const absl::Status& why) {
  VLOG(1) << "cannot start " << TaskName(task_) << ": " << why.message();
  state_.mutable_exit()->set_code(absl::IsNotFound(why) ? kExitNotFound : kExitCannotRun);
  state_.mutable_exit()->set_detail(Printable(why.message()));
  Enter(v1::TaskState::ENDED);
}

void Slot::KeeperReported(const v1::TaskState& reported) {
  CHECK(stage_ == Stage::kWithKeeper);
  const bool first_measurement = state_.memory() == 0 && reported.memory() > 0;
  RaiseUrgency(first_measurement ? Urgency::kSoon : Urgency::kWithHeartbeat);
  state_.set_pid(reported.pid());
  state_.set_cpu_percent(reported.cpu_percent());
  state_.set_memory(reported.memory());
  if (reported.has_exit() && !state_.has_exit()) SetExit(reported.exit());
  if (reported.phase() != v1::TaskState::ENDED) {
    Enter(reported.phase());
    return;
  }
  *state_.mutable_problems() = reported.problems();
  if (reported.has_finalizer()) *state_.mutable_finalizer() = reported.finalizer();
  BeginDraining();
}

void Slot::ProgressChanged(bool no_progress, const v1::WaitHistory& history) {
  if (state_.phase() != v1::TaskState::RUNNING) return;
  RaiseUrgency(no_progress != state_.no_progress() ? Urgency::kSoon : Urgency::kWithHeartbeat);
  state_.set_no_progress(no_progress);
  *state_.mutable_wait_history() = history;
}

void Slot::GpuUseMeasured(const v1::GpuUse* use) {
  if (state_.phase() != v1::TaskState::RUNNING || (use == nullptr && !state_.has_gpu_use())) return;
  RaiseUrgency(state_.has_gpu_use() ? Urgency::kWithHeartbeat : Urgency::kSoon);
  state_.clear_gpu_use();
  if (use != nullptr) *state_.mutable_gpu_use() = *use;
}

void Slot::Lingers(v1::TaskError error) {
  if (state_.phase() != v1::TaskState::RUNNING || want_ >= v1::Assignment::STOP) return;
  *state_.mutable_uncaught_error() = std::move(error);
  RaiseUrgency(Urgency::kNow);
}

void Slot::SetExit(v1::Exit exit) {
  if (exit.code() != 0 && launch_.has_finalizer) {
    KeeperOrder order;
    order.set_tail_taken(true);
    Order(std::move(order));
  }
  if (exit.code() != 0 && !exit.induced()) RaiseUrgency(Urgency::kNow);
  *state_.mutable_exit() = std::move(exit);
}

void Slot::KeeperLost(const std::string& how, std::string stderr_tail) {
  CHECK(stage_ == Stage::kWithKeeper);
  VLOG(1) << TaskName(task_) << " is orphaned: " << how;
  stage_ = Stage::kOrphaned;
  stage_since_ = context_.now;
  const bool had_exited = state_.phase() >= v1::TaskState::FINALIZING;
  if (!had_exited) {
    v1::Exit exit;
    if (state_.phase() == v1::TaskState::INITIALIZING) exit.set_step(v1::Exit::INIT);
    exit.set_code(kExitGaveUp);
    exit.set_induced(want_ >= v1::Assignment::STOP);
    exit.set_detail(how);
    exit.set_stderr_tail(std::move(stderr_tail));
    SetExit(std::move(exit));
  }
  if (launch_.has_finalizer) {
    v1::Exit& finalizer = *state_.mutable_finalizer();
    finalizer.set_step(v1::Exit::FINALIZER);
    finalizer.set_code(kExitGaveUp);
    finalizer.set_detail(
        absl::StrCat(had_exited ? "it did not finish: " : "it did not run: ", how));
  }
  Enter(v1::TaskState::FINALIZING);
}

void Slot::OrphansKilled(const std::string& survivors) {
  if (stage_ != Stage::kOrphaned) return;
  if (!survivors.empty()) {
    if (context_.now <= stage_since_ + kKillTimeout) return;
    state_.add_problems(survivors);
  }
  BeginDraining();
}

void Slot::BeginDraining() {
  Enter(v1::TaskState::FINALIZING);
  state_.clear_cpu_percent();
  state_.clear_memory();
  stage_ = Stage::kDraining;
  stage_since_ = context_.now;
  context_.effects.end_output.push_back(number_);
}

void Slot::OutputEnded(int streams) {
  unstored_streams_ = streams;
  if (streams == 0) Enter(v1::TaskState::ENDED);
}

void Slot::StreamStored(int64_t dropped_bytes) {
  if (stage_ != Stage::kDraining) return;
  if (dropped_bytes > 0) {
    state_.add_problems(absl::StrCat(HumanBytes(dropped_bytes),
                                     " of its output were dropped: the server did not take them, "
                                     "and its host had no room to keep them"));
  }
  if (--unstored_streams_ == 0) Enter(v1::TaskState::ENDED);
}

void Slot::GiveUpDraining(const std::string& why) {
  VLOG(1) << "giving up on the last output of " << TaskName(task_) << ": " << why;
  state_.add_problems(absl::StrCat("the end of its output may not be stored: ", why));
  Enter(v1::TaskState::ENDED);
}

void Slot::Enter(v1::TaskState::Phase phase) {
  if (phase <= state_.phase()) return;
  VLOG(1) << TaskName(task_) << " is " << v1::TaskState::Phase_Name(phase);
  state_.set_phase(phase);
  RaiseUrgency(Urgency::kSoon);
  // On the wire, 0 means that a phase was not reached.
  const absl::Duration elapsed = std::max(context_.now - attempt_at_, absl::Microseconds(1));
  const double elapsed_s = absl::ToDoubleSeconds(elapsed);
  if ((phase == v1::TaskState::READY || phase == v1::TaskState::RUNNING) && state_.ready_s() == 0) {
    state_.set_ready_s(elapsed_s);
  }
  if (phase == v1::TaskState::RUNNING) {
    state_.set_running_s(elapsed_s);
    // Rounding gives a host's tasks the same time, so that they share a report.
    measure_at_ = attempt_at_ + absl::Ceil(elapsed + absl::Milliseconds(500), absl::Seconds(1));
  }
  if (phase == v1::TaskState::FINALIZING) {
    state_.set_exited_s(elapsed_s);
    state_.clear_no_progress();
    state_.clear_wait_history();
    state_.clear_gpu_use();
    state_.clear_uncaught_error();
  }
  if (phase == v1::TaskState::ENDED) {
    state_.set_ended_s(elapsed_s);
    stage_ = Stage::kEnded;
  }
}

void Slot::CheckInvariants() const {
  CHECK_EQ(stage_ == Stage::kEnded, state_.phase() == v1::TaskState::ENDED);
  if (stage_ == Stage::kEmpty) CHECK(urgency_ == Urgency::kNone);
  if (stage_ == Stage::kOrphaned || stage_ == Stage::kDraining) {
    CHECK_EQ(state_.phase(), v1::TaskState::FINALIZING);
  }
  if (state_.has_exit()) CHECK_GE(state_.phase(), v1::TaskState::FINALIZING);
}

}  // namespace muster
