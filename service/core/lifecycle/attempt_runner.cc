#include "service/core/lifecycle/attempt_runner.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/diagnostics.h"
#include "base/units.h"
#include "proto/errors/first_error.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

// Gives an exit its error. A task without an agent, and an agent of 0.1.0, send only `stderr_tail`.
// `uncaught` is what was reported while the command still ran.
void SettleError(v1::Exit& exit, const v1::TaskError& uncaught) {
  if (uncaught.kind() != v1::TaskError::NONE) {
    *exit.mutable_error() = uncaught;
  } else if (!exit.has_error() && !exit.induced() && !exit.stderr_tail().empty()) {
    *exit.mutable_error() = FindFirstError(exit.stderr_tail());
  }
}

// Whether a task that has failed by itself may only have answered what another did.
bool IsVictim(const Task& task) {
  const v1::Exit& exit = task.state.exit();
  // No library answers a lost peer with SIGKILL. A shell passes that signal on as a code.
  const bool killed = exit.code() == kExitSignalBase + SIGKILL || !exit.out_of_memory().empty();
  return exit.step() == v1::Exit::COMMAND && !killed && ConcernsPeer(task.error());
}

}  // namespace

AttemptRunner::AttemptRunner(JobContext& context, Roster& roster, JobProgress& progress,
                             HealthChecks& health, JobPlacement placement)
    : context_(context),
      roster_(roster),
      progress_(progress),
      health_(health),
      attempt_(context.job, roster, std::move(placement)),
      sidecar_stopped_(context.job.shape().roles_size()) {
  for (const Task& task : attempt_.tasks()) SetPhaseIfUnmanaged(task, v1::TaskState::RUNNING);
  if (progress_->phase() == v1::JobStatus::RUNNING) stall_watch_.Start();
  context_.RequestStep();
}

v1::Assignment::Want AttemptRunner::Want(const Task& task) const {
  if (attempt_.IsSidecar(task) ? sidecar_stopped_[task.role] : progress_.stopping()) {
    return std::max(v1::Assignment::STOP, progress_->force());
  }
  if (progress_->force() > v1::Assignment::STOP) return progress_->force();
  return progress_->commands_started() ? v1::Assignment::RUN : v1::Assignment::INIT;
}

void AttemptRunner::SetPhaseIfUnmanaged(const Task& task, v1::TaskState::Phase phase) {
  if (!task.placed() || attempt_.MemberOf(task).record.managed()) return;
  if (context_.job.policy().dry_run()) return;
  attempt_.Update(task, [phase](Task& changed) { changed.state.set_phase(phase); });
}

void AttemptRunner::AssignLate(int place, const Member& member, int slot) {
  attempt_.AssignLate(place, member, slot);
  SetPhaseIfUnmanaged(attempt_.tasks()[place], v1::TaskState::RUNNING);
  outcome_.wants_changed.push_back(&member);
  context_.RequestStep();
}

void AttemptRunner::Report(const Member& member, const v1::SlotReport& report) {
  if (const Task* task = attempt_.InSlot(member, report.slot())) Apply(*task, report.state());
}

void AttemptRunner::ApplyRecordedExit(const Member& member) {
  v1::TaskState state;
  state.set_phase(v1::TaskState::ENDED);
  *state.mutable_exit() = member.record.exit();
  for (const Task* task : attempt_.TasksOn(member)) Apply(*task, state);
}

void AttemptRunner::Apply(const Task& task, v1::TaskState state) {
  const v1::TaskState::Phase before = task.state.phase();
  const v1::TaskState::Phase after = state.phase();
  if (after < before || after > v1::TaskState::ENDED) return;
  ClipReport(state);
  const bool had_exited = before >= v1::TaskState::FINALIZING;
  const bool had_raised = task.state.has_uncaught_error();
  if (had_exited && task.state.has_exit()) {
    *state.mutable_exit() = task.state.exit();
  } else if (state.has_exit()) {
    SettleError(*state.mutable_exit(), task.state.uncaught_error());
  }
  if (after != v1::TaskState::RUNNING) state.clear_uncaught_error();
  if (state.no_progress() != task.state.no_progress()) context_.RequestStep();
  attempt_.Update(task, [&](Task& changed) { changed.state = std::move(state); });
  // Nobody waits for the only task of a job, so that one may take its time.
  const bool holds_up_others = attempt_.size() > 1 && !progress_.stopping();
  if (task.state.has_uncaught_error() && !had_raised && holds_up_others) OnFailure(task);
  if (after == before) return;
  if (after == v1::TaskState::RUNNING) hints_.TaskStarted(task);
  if (!had_exited && after >= v1::TaskState::FINALIZING) OnExit(task);
  context_.RequestStep();
}

void AttemptRunner::OnExit(const Task& task) {
  const v1::Assignment::Want want = Want(task);
  const int stop_signal = want == v1::Assignment::STOP ? progress_.StopSignal() : SIGKILL;
  exit_events_.TaskExited(task, want < v1::Assignment::STOP ? 0 : stop_signal);

  if (task.state.has_exit() && !task.state.exit().induced()) {
    if (!task.succeeded()) OnFailure(task);
  } else if (!attempt_.IsSidecar(task) && !task.lost && !progress_.stopping()) {
    inquiry_.NoteUnaskedStop();
  }
  if (task.state.has_exit()) {
    attempt_.Update(task,
                    [this](Task& exited) { last_words_.Charge(*exited.state.mutable_exit()); });
  }
  hints_.TaskExited(task);
  outcome_.exited.push_back(attempt_.IdOf(task));
}

void AttemptRunner::OnFailure(const Task& task) {
  // Once the workers have succeeded, it does not matter how a service ends.
  if (attempt_.IsSidecar(task) || task.lost || attempt_.counts().unsucceeded == 0) return;
  if (IsVictim(task)) {
    inquiry_.AddVictim(task);
  } else {
    Stop(TaskFailed(attempt_, task));
  }
}

void AttemptRunner::Inquire(const std::function<Prober::Question()>& question) {
  const Attempt::Counts& counts = attempt_.counts();
  if (stall_watch_.TakeStalled() && !progress_.stopping() && counts.unexited > 0 &&
      counts.unsucceeded > 0) {
    inquiry_.NoteStall(absl::Seconds(context_.job.policy().stall_timeout_s()));
  }
  if (!inquiry_.opened() || progress_.stopping() || !inquiry_.Step(question)) return;
  v1::Verdict verdict = Judge(attempt_, inquiry_.evidence());
  cause_is_judged_ = verdict.result() != v1::Verdict::SUCCEEDED;
  if (cause_is_judged_) progress_.SetCause(std::move(verdict));
  BeginStopping();
}

void AttemptRunner::StopForHost(const Member& member) {
  if (!Needs(member)) return;
  silent_since_ = std::min(silent_since_, member.last_heard);
  Stop(HostLost(attempt_, roster_, member, context_.now()));
}

void AttemptRunner::NoteHang(EarlierHang hang, absl::Time since) {
  inquiry_.NoteHang(std::move(hang));
  hang_since_ = since;
}

absl::Time AttemptRunner::WellUntil() const {
  absl::Time until = std::min({context_.now(), silent_since_, inquiry_.opened_at()});
  const Evidence& evidence = inquiry_.evidence();
  if (evidence.stall) until = std::min(until, inquiry_.opened_at() - *evidence.stall);
  if (progress_->cause().cause() == v1::Verdict::HUNG ||
      (inquiry_.opened() && evidence.earlier_hang)) {
    until = std::min(until, hang_since_);
  }
  return until;
}

bool AttemptRunner::Needs(const Member& member) const {
  return !attempt_.Accomplished() && attempt_.HasOpenMainTask(member);
}

void AttemptRunner::MemberLost(const Member& member) {
  StopForHost(member);
  for (const Task* task : attempt_.TasksOn(member)) {
    if (!task->closed()) attempt_.Update(*task, [](Task& lost) { lost.lost = true; });
  }
  fence_.MemberLost(member);
  RosterChanged();
}

void AttemptRunner::RosterChanged() {
  restart_.reset();
  context_.RequestStep();
}

bool AttemptRunner::MayMove() const {
  const record::Job& job = context_.job;
  const bool took_host_back = std::ranges::any_of(
      roster_.members(), [](const Member& member) { return member.record.came_back(); });
  if (!HasRestartLeft(job.policy(), progress_->restarts()) && !took_host_back) return false;
  if (AcceptsNewHosts(context_, roster_, progress_->attempt() + 1) || IsResizable(job.shape())) {
    return true;
  }
  return std::ranges::any_of(roster_.members(), [this](const Member& member) {
    const int tasks = static_cast<int>(attempt_.TasksOn(member).size());
    return tasks == 0 || tasks < member.offer().slots_size();
  });
}

void AttemptRunner::NoteOutput(const v1::TaskId& id) {
  const Task* task = attempt_.Find(id);
  if (task == nullptr) return;
  attempt_.Update(*task, [this](Task& printing) { printing.last_output = context_.now(); });
  stall_watch_.NoteOutput(*task);
}

void AttemptRunner::NotePrinting(const Member& member, int slot) {
  if (const Task* task = attempt_.InSlot(member, slot)) stall_watch_.NoteOutput(*task);
}

absl::Status AttemptRunner::Signal(const v1::SignalJobRequest& request) {
  ASSIGN_OR_RETURN(const TaskSpans spans, attempt_.Select(request.tasks()));
  v1::SignalOrder order;
  order.set_id(request.request_id());
  order.set_signal(request.signal());
  *order.mutable_tasks() = request.tasks();
  if (!progress_.AddSignal(std::move(order))) return absl::OkStatus();
  outcome_.all_wants_changed = true;

  v1::Event event;
  event.mutable_signal_requested()->set_signal(request.signal());
  event.mutable_signal_requested()->set_tasks(attempt_.NameTasks(attempt_.TasksIn(spans)));
  context_.Emit(std::move(event));
  return absl::OkStatus();
}

void AttemptRunner::Stop(v1::Verdict cause) {
  // A failure that explains itself is better than a cause that was only inferred, and anything is
  // better than a cause that names nobody.
  const v1::Verdict& known = progress_->cause();
  const bool inferred =
      known.cause() == v1::Verdict::PEER_LEFT || known.cause() == v1::Verdict::SERVER_LOST;
  if (inferred && (known.culprits().empty() || cause.cause() == v1::Verdict::TASK_FAILED)) {
    progress_.ReplaceCause(std::move(cause));
    cause_is_judged_ = false;
  } else {
    progress_.SetCause(std::move(cause));
  }
  BeginStopping();
}

void AttemptRunner::StopJob(v1::Verdict cause, int signal, v1::Assignment::Want force) {
  if (!progress_.RequestStop(signal, force)) return;
  outcome_.all_wants_changed = true;
  Stop(std::move(cause));
}

void AttemptRunner::BeginStopping() {
  inquiry_.Close();
  restart_.reset();
  context_.RequestStep();
  if (progress_.stopping()) return;
  progress_.SetStopping(WellUntil());
  outcome_.all_wants_changed = true;

  exit_events_.Flush();
  v1::Event event;
  event.mutable_attempt_stopping()->set_reason(progress_->has_cause() ? progress_->cause().summary()
                                                                      : "the job's work is done");
  context_.Emit(std::move(event));
}

StepOutcome AttemptRunner::Step() {
  if (progress_.stopping()) {
    StepWhileStopping();
  } else {
    StepWhileRunning();
  }
  for (const Member* member : prober_.TakeAsked()) outcome_.wants_changed.push_back(member);
  for (const Member* member : fence_.TakeChanged()) outcome_.wants_changed.push_back(member);
  return std::exchange(outcome_, {});
}

void AttemptRunner::StepWhileRunning() {
  const Attempt::Counts& counts = attempt_.counts();
  if (inquiry_.opened()) return;
  if (counts.undecided == 0) {
    BeginStopping();
  } else if (!progress_->commands_started() && counts.unready == 0) {
    progress_.StartCommands();
    stall_watch_.Start();
    outcome_.all_wants_changed = true;
  }
}

void AttemptRunner::StepWhileStopping() {
  const Attempt::Counts& counts = attempt_.counts();
  if (!unmanaged_ended_) {
    unmanaged_ended_ = true;
    for (const Task& task : attempt_.tasks()) {
      if (!attempt_.IsSidecar(task)) SetPhaseIfUnmanaged(task, v1::TaskState::ENDED);
    }
  }
  // Tasks that were asked to stop may still need each other, to save a checkpoint.
  const bool orderly = progress_->has_cause() ? progress_->cause().result() == v1::Verdict::STOPPED
                                              : !inquiry_.opened();
  if ((!orderly || counts.unexited == 0) && counts.unsucceeded > 0 && !failure_announced_) {
    failure_announced_ = true;
    outcome_.failure =
        progress_->has_cause() ? progress_->cause().summary() : "a task has lost its peer";
  }
  if (counts.open > 0) return;
  progress_.SetStopped();
  if (!health_expired_) health_.Expire();
  health_expired_ = true;

  if (!restart_) {
    restart_ = DecideRestart(context_, progress_, attempt_, CurrentVerdict(), roster_, health_);
  }
  if (restart_->awaits_health) return;
  const bool restart = restart_->restart;
  // Before a restart, even sidecars on a lost host are told to stop, in case it comes back.
  if (counts.open_sidecars > 0 || restart) {
    StopSidecars(restart || progress_->stop_signal() != 0 || !progress_->commands_started());
  }
  if (counts.open_sidecars > 0) return;
  if (!restart || fence_.Passed()) {
    End();
  } else if (!fence_announced_ && fence_.worth_a_notice()) {
    fence_announced_ = true;
    const Fence::Wait wait = fence_.Describe();
    progress_.Notify(
        absl::StrCat(CurrentVerdict().summary(), "; waiting up to ",
                     HumanDuration(absl::Ceil(wait.until - context_.now(), absl::Seconds(1))),
                     " until ", wait.text));
  }
}

void AttemptRunner::StopSidecars(bool at_once) {
  if (!at_once && !linger_timers_.empty()) return;
  linger_timers_.clear();
  for (int role = 0; role < attempt_.shape().roles_size(); ++role) {
    const v1::Role& declared = attempt_.shape().roles(role);
    if (declared.kind() != v1::Role::SIDECAR || sidecar_stopped_[role]) continue;
    const absl::Duration linger = absl::Seconds(at_once ? 0 : declared.linger_s());
    if (linger > absl::ZeroDuration()) {
      progress_.Notify(
          absl::StrCat(declared.name(), " stays for ", HumanDuration(linger), " more"));
    }
    linger_timers_.emplace_back(context_.timers).Set(context_.now() + linger, [this, role] {
      sidecar_stopped_[role] = true;
      for (const Task& task : attempt_.TasksOfRole(role)) {
        SetPhaseIfUnmanaged(task, v1::TaskState::ENDED);
        if (task.placed()) outcome_.wants_changed.push_back(&attempt_.MemberOf(task));
      }
      context_.RequestStep();
    });
  }
}

v1::Verdict AttemptRunner::CurrentVerdict() const {
  if (attempt_.counts().unsucceeded == 0) {
    // A job that was told to stop never succeeds, and it has a cause by then.
    if (progress_->stop_signal() != 0) return progress_->cause();
    // A service may fail because the workers have finished, and be heard of before they are.
    if (progress_->cause().cause() == v1::Verdict::TASK_FAILED) return Succeeded("succeeded");
  }
  // The tasks that were stopped have since added what they had printed before.
  if (cause_is_judged_ || !progress_->has_cause()) return Judge(attempt_, inquiry_.evidence());
  return progress_->cause();
}

void AttemptRunner::End() {
  outcome_.verdict = CurrentVerdict();
  outcome_.restart = restart_->restart;
  CompleteVerdict(attempt_, *outcome_.verdict);
  if (!restart_->note.empty()) outcome_.verdict->add_notes(restart_->note);

  exit_events_.Flush();
  v1::Event event;
  *event.mutable_attempt_ended()->mutable_verdict() = BriefVerdict(*outcome_.verdict);
  event.mutable_attempt_ended()->set_restart(restart_->restart);
  event.mutable_attempt_ended()->set_reason(restart_->reason);
  context_.Emit(std::move(event));
}

void AttemptRunner::CheckInvariants() const {
  attempt_.CheckInvariants();
  if (progress_->has_cause() || progress_->stop_signal() != 0) CHECK(progress_.stopping());
  if (cause_is_judged_) CHECK(progress_.stopping());
  if (context_.step_requested()) return;
  CHECK(!outcome_.all_wants_changed && outcome_.wants_changed.empty() && outcome_.exited.empty());
  for (const Task& task : attempt_.tasks()) {
    if (task.placed() && attempt_.MemberOf(task).lost()) CHECK(task.closed());
  }
  const Attempt::Counts& counts = attempt_.counts();
  CHECK(counts.open > 0 || counts.open_sidecars > 0 || fence_.waiting() || health_.awaiting())
      << "the attempt waits for nothing, but has not ended";
}

}  // namespace muster
