#include "client/agent/slot.h"

#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/agent/task/frameworks.h"
#include "proto/limits.h"

namespace muster {

absl::Status Slot::Staff() {
  if (keeper_has_left()) {
    kill(keeper_.pid, SIGKILL);
    ReapKeeper(0);
  }
  if (keeper_.socket.open()) return absl::OkStatus();
  ASSIGN_OR_RETURN(keeper_, ForkKeeper(*settings_));
  output_.SetPipes(std::move(keeper_.output));
  return absl::OkStatus();
}

void Slot::ReapKeeper(int wait_options) {
  if (waitpid(keeper_.pid, nullptr, wait_options) != 0) ForgetKeeper();
}

void Slot::ForgetKeeper() {
  keeper_.socket = MessageSocket();
  keeper_leaves_ = false;
}

void Slot::Clear() {
  stage_ = Stage::kEmpty;
  state_.Clear();
  want_ = v1::Assignment::RESERVE;
  news_ = News::kNone;
  obey_by_ = measure_at_ = kNever;
}

void Slot::Assign(Start start) { start_ = std::move(start); }

void Slot::Launch(PreparedTask task, v1::Assignment::Want want, double lease_until, int input) {
  keeper_.socket.Transfer();  // Notices a keeper that died just now.
  if (const absl::Status staffed = Staff(); !staffed.ok()) return FailToLaunch(staffed);
  stage_ = Stage::kKept;
  keeper_leaves_ = task.spec.last();
  want_ = want;
  has_finalizer_ = !task.spec.finalizer().empty();
  grace_s_ = task.spec.grace_s();
  gpu_advice_ = std::move(task.gpu_advice);
  output_.Begin(*start_.sink, start_.attempt, start_.task);
  if (!task.remark.empty()) output_.Remark(task.remark);
  KeeperOrder order;
  *order.mutable_start() = std::move(task.spec);
  order.set_want(want);
  order.set_lease_until(lease_until);
  Order(order, input);
}

void Slot::FailToLaunch(const absl::Status& why) {
  state_.mutable_exit()->set_code(absl::IsNotFound(why) ? kExitNotFound : kExitCannotRun);
  state_.mutable_exit()->set_detail(Printable(why.message()));
  Enter(v1::TaskState::ENDED);
}

void Slot::Order(const KeeperOrder& order, int attached) {
  if (stage_ == Stage::kKept) keeper_.socket.Send(order, attached);
}

void Slot::Demand(v1::Assignment::Want want, int stop_signal) {
  if (want <= want_) return;
  want_ = want;
  KeeperOrder order;
  order.set_want(want);
  order.set_stop_signal(stop_signal);
  Order(order);
  if (want < v1::Assignment::STOP) return;
  obey_by_ =
      MonotonicSeconds() + (want == v1::Assignment::STOP ? grace_s_ : 0) + 3 * kKillPatienceS;
}

void Slot::Signal(int signal) {
  KeeperOrder order;
  order.set_signal(signal);
  Order(order);
}

void Slot::SetLease(double until) {
  KeeperOrder order;
  order.set_lease_until(until);
  Order(order);
}

void Slot::Measure() {
  if (keeper_has_left()) ReapKeeper(WNOHANG);
  KeeperOrder order;
  order.set_measure(true);
  Order(order);
}

void Slot::Watch(Poller& poller, bool read_output) {
  if (MonotonicSeconds() >= measure_at_) {
    measure_at_ = kNever;
    Measure();
  }
  poller.WakeAt(measure_at_);
  const bool finalizing = state_.phase() == v1::TaskState::FINALIZING && has_finalizer_;
  if (stage_ == Stage::kKept && (!finalizing || want_ == v1::Assignment::ABANDON)) {
    if (MonotonicSeconds() >= obey_by_) LoseKeeper("its keeper did not answer, and was killed");
    poller.WakeAt(obey_by_);
  }
  if (!keeper_.socket.open() || keeper_has_left()) return;
  if (stage_ == Stage::kKept && read_output) output_.Watch(poller);
  poller.Watch(keeper_.socket.fd(), keeper_.socket.events(), [this] { ReadKeeper(); });
}

void Slot::ReadKeeper() {
  keeper_.socket.Transfer();
  for (KeeperReport report; keeper_.socket.Receive(report);) {
    lease_expired_ |= report.lease_expired();
    terminated_ |= report.terminated();
    if (stage_ == Stage::kKept) Absorb(report.state());
  }
  if (!keeper_.socket.open() && stage_ == Stage::kKept) LoseKeeper("its keeper was killed");
}

void Slot::Absorb(const v1::TaskState& reported) {
  Announce(state_.memory() == 0 && reported.memory() > 0 ? News::kSoon : News::kWithHeartbeat);
  state_.set_pid(reported.pid());
  state_.set_cpu_percent(reported.cpu_percent());
  state_.set_memory(reported.memory());
  if (reported.has_exit() && !state_.has_exit()) SetExit(reported.exit());
  if (reported.phase() != v1::TaskState::ENDED) return Enter(reported.phase());

  output_.Drain();
  *state_.mutable_problems() = reported.problems();
  if (reported.has_finalizer()) {
    *state_.mutable_finalizer() = reported.finalizer();
    state_.mutable_finalizer()->set_stderr_tail(output_.TakeTail());
  }
  BeginDraining();
}

void Slot::SetExit(v1::Exit exit) {
  output_.Drain();
  std::string tail = output_.TakeTail();
  if (exit.code() != 0) {
    if (exit.detail().empty() && TellsOfMissingGpu(tail)) exit.set_detail(gpu_advice_);
    exit.set_stderr_tail(std::move(tail));
    KeeperOrder order;
    order.set_tail_taken(true);
    if (has_finalizer_) Order(order);
    if (!exit.induced()) Announce(News::kNow);
  }
  // By the code, not the signal: a shell around the victim exits with 137.
  if (exit.code() == kExitSignalBase + SIGKILL && !exit.induced() && exit.out_of_memory().empty()) {
    exit.set_out_of_memory(start_.oom->Evidence());
  }
  *state_.mutable_exit() = std::move(exit);
}

void Slot::LoseKeeper(const std::string& how) {
  // From here on it is one of the orphans, and dies with them.
  ForgetKeeper();
  stage_ = Stage::kOrphaned;
  stage_at_ = MonotonicSeconds();
  v1::Exit exit;
  exit.set_code(kExitGaveUp);
  if (state_.phase() < v1::TaskState::FINALIZING) {
    exit.set_step(state_.phase() == v1::TaskState::INITIALIZING ? v1::Exit::INIT
                                                                : v1::Exit::COMMAND);
    exit.set_induced(want_ >= v1::Assignment::STOP);
    exit.set_detail(how);
    SetExit(exit);
  }
  if (has_finalizer_) {
    v1::Exit& finalizer = *state_.mutable_finalizer();
    finalizer.set_step(v1::Exit::FINALIZER);
    finalizer.set_code(kExitGaveUp);
    finalizer.set_detail(absl::StrCat(
        state_.phase() < v1::TaskState::FINALIZING ? "it did not run: " : "it did not finish: ",
        how));
  }
  Enter(v1::TaskState::FINALIZING);
}

void Slot::EndOrphans(const std::vector<Process>& survivors) {
  if (!survivors.empty()) state_.add_problems(DescribeSurvivors(survivors));
  output_.Drain();
  BeginDraining();
}

void Slot::BeginDraining() {
  Enter(v1::TaskState::FINALIZING);
  state_.clear_cpu_percent();
  state_.clear_memory();
  stage_ = Stage::kDraining;
  stage_at_ = MonotonicSeconds();
  unstored_streams_ = output_.End();
  if (unstored_streams_ == 0) Enter(v1::TaskState::ENDED);
}

void Slot::NoteStored(const StoredStream& stream) {
  if (!draining() || stream.attempt != start_.attempt || stream.task.index() != task().index() ||
      stream.task.role() != task().role()) {
    return;
  }
  if (stream.dropped > 0) {
    state_.add_problems(absl::StrCat(HumanBytes(stream.dropped),
                                     " of its output were dropped: the server did not take them, "
                                     "and its host had no room to keep them"));
  }
  if (--unstored_streams_ == 0) Enter(v1::TaskState::ENDED);
}

void Slot::GiveUpDraining(const std::string& why) {
  state_.add_problems(absl::StrCat("the end of its output may not be stored: ", why));
  Enter(v1::TaskState::ENDED);
}

void Slot::Enter(v1::TaskState::Phase phase) {
  if (phase <= state_.phase()) return;
  state_.set_phase(phase);
  Announce(News::kSoon);
  const double elapsed_s = MonotonicSeconds() - start_.attempt_at;
  if (phase == v1::TaskState::RUNNING) {
    state_.set_running_s(elapsed_s);
    // The same moment for a host's tasks, so that they share a report.
    measure_at_ = start_.attempt_at + std::ceil(elapsed_s + 0.5);
  }
  if (phase == v1::TaskState::FINALIZING) state_.set_exited_s(elapsed_s);
  if ((phase == v1::TaskState::READY || phase == v1::TaskState::RUNNING) && state_.ready_s() == 0) {
    state_.set_ready_s(elapsed_s);
  }
  if (phase == v1::TaskState::ENDED) {
    state_.set_ended_s(elapsed_s);
    stage_ = Stage::kEnded;
  }
}

}  // namespace muster
