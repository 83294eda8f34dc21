#include "service/core/supervisor.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "proto/limits.h"
#include "service/core/lost_peer.h"
#include "service/core/verdict.h"

namespace muster {
namespace {

constexpr absl::Duration kLastWords = absl::Seconds(3);
// For SIGKILL to take effect, and for clocks that run at different rates.
constexpr absl::Duration kFenceMargin = absl::Seconds(1);

// A report's words go into the status and to every agent, so their size is not left to it.
void Clip(std::string& text) {
  if (std::ssize(text) <= kMaxTailBytes) return;
  size_t start = text.size() - kMaxTailBytes;
  while (start < text.size() && (text[start] & 0xC0) == 0x80) ++start;
  text = text.substr(start);
}

void Clip(v1::Exit& exit) {
  if (static_cast<int64_t>(exit.ByteSizeLong()) <= kMaxTailBytes) return;
  for (std::string* text : {exit.mutable_detail(), exit.mutable_out_of_memory(),
                            exit.mutable_stderr_tail(), exit.mutable_error_file()}) {
    Clip(*text);
  }
}

void Clip(v1::TaskState& state) {
  constexpr int kMostProblems = 20;
  if (state.has_exit()) Clip(*state.mutable_exit());
  if (state.has_finalizer()) Clip(*state.mutable_finalizer());
  while (state.problems_size() > kMostProblems) state.mutable_problems()->RemoveLast();
  for (std::string& problem : *state.mutable_problems()) Clip(problem);
}

}  // namespace

Supervisor::Supervisor(Context& context, const record::Job& job, Roster& roster, Journal& journal,
                       Seating seating, Observer& observer)
    : context_(context),
      job_(job),
      roster_(roster),
      journal_(journal),
      observer_(observer),
      attempt_(job, roster, std::move(seating)),
      advisor_(context, attempt_, journal),
      last_output_(context.now()),
      sidecar_stopped_(job.shape().roles_size()),
      step_(context.timers),
      last_words_(context.timers),
      stall_(context.timers) {
  for (Task& task : attempt_.tasks()) {
    if (task.placed()) StartUnmanaged(task);
  }
  if (journal_->phase() == v1::JobStatus::RUNNING) AwaitOutput();
  Reconsider();
}

v1::Assignment::Want Supervisor::Want(const Task& task) const {
  if (attempt_.IsSidecar(task) ? sidecar_stopped_[task.role] : stopping()) {
    return std::max(v1::Assignment::STOP, journal_->force());
  }
  if (journal_->force() > v1::Assignment::STOP) return journal_->force();
  return journal_->commands_started() ? v1::Assignment::RUN : v1::Assignment::INIT;
}

void Supervisor::StartUnmanaged(Task& task) {
  if (attempt_.MemberOf(task).record.managed() || job_.policy().dry_run()) return;
  attempt_.Update(task, [](Task& started) { started.state.set_phase(v1::TaskState::RUNNING); });
}

void Supervisor::EndUnmanaged(Task& task) {
  if (!task.placed() || attempt_.MemberOf(task).record.managed()) return;
  attempt_.Update(task, [](Task& ended) { ended.state.set_phase(v1::TaskState::ENDED); });
}

void Supervisor::SeatLate(Task& task, const Member& member, int slot) {
  attempt_.SeatLate(task, member, slot);
  StartUnmanaged(task);
}

void Supervisor::Report(const Member& member, const v1::SlotReport& report) {
  if (Task* task = attempt_.InSlot(member, report.slot())) Apply(*task, report.state());
}

void Supervisor::Finish(const Member& member) {
  v1::TaskState state;
  state.set_phase(v1::TaskState::ENDED);
  *state.mutable_exit() = member.record.exit();
  for (const int place : attempt_.TasksOn(member)) Apply(attempt_.tasks()[place], state);
}

void Supervisor::Apply(Task& task, v1::TaskState state) {
  const v1::TaskState::Phase before = task.state.phase();
  if (state.phase() < before || state.phase() > v1::TaskState::ENDED) return;
  Clip(state);
  const bool exits_now = before < v1::TaskState::FINALIZING;
  if (!exits_now && task.state.has_exit()) *state.mutable_exit() = task.state.exit();
  attempt_.Update(task, [&](Task& changed) { changed.state = std::move(state); });
  if (task.state.phase() == before) return;
  if (task.state.phase() == v1::TaskState::RUNNING) advisor_.TaskStarted(task);
  if (exits_now && task.state.phase() >= v1::TaskState::FINALIZING) OnExit(task);
  if (task.lost && task.state.phase() == v1::TaskState::ENDED) Fence(attempt_.MemberOf(task));
  step_.Soon([this] { Step(); });
}

void Supervisor::OnExit(Task& task) {
  const v1::Exit& exit = task.state.exit();
  task.lost_peer = ReportsLostPeer(exit);
  const bool own_doing = task.state.has_exit() && !exit.induced();
  if (!attempt_.IsSidecar(task) && !task.succeeded() && !task.lost) {
    // Once the workers have succeeded, how a service goes does not matter.
    if (own_doing && !task.lost_peer && !attempt_.Accomplished()) {
      Stop(TaskFailed(attempt_, task));
    } else if (own_doing || !stopping()) {
      secondary_.push_back(&task);
      if (!stopping() && !last_words_.pending()) {
        last_words_.Set(context_.now() + kLastWords, [this] { BeginStopping(); });
      }
    }
  }
  // A verdict shows few, and a million tails would fill the status.
  if (!exit.stderr_tail().empty() && !task.succeeded() && tails_left_[task.lost_peer ? 1 : 0] > 0) {
    --tails_left_[task.lost_peer ? 1 : 0];
  } else if (task.state.has_exit()) {
    task.state.mutable_exit()->clear_stderr_tail();
  }
  advisor_.TaskExited(task);
  observer_.TaskExited(attempt_.IdOf(task));
}

bool Supervisor::Needs(const Member& member) const {
  if (attempt_.Accomplished()) return false;
  const std::vector<int>& places = attempt_.TasksOn(member);
  return std::any_of(places.begin(), places.end(), [&](int place) {
    const Task& task = attempt_.tasks()[place];
    return !attempt_.IsSidecar(task) && !task.closed();
  });
}

void Supervisor::MemberLost(const Member& member) {
  if (Needs(member)) Stop(HostLost(attempt_, member));
  for (const int place : attempt_.TasksOn(member)) {
    Task& task = attempt_.tasks()[place];
    if (!task.closed()) attempt_.Update(task, [](Task& lost) { lost.lost = true; });
  }
  Fence(member);
  Reconsider();
}

void Supervisor::Fence(const Member& member) {
  const std::vector<int>& places = attempt_.TasksOn(member);
  const bool confirmed = std::all_of(places.begin(), places.end(), [&](int place) {
    return attempt_.tasks()[place].state.phase() == v1::TaskState::ENDED;
  });
  // A dead agent's keepers begin to stop at once, and a silent one's when its window ends.
  const absl::Time safe = member.last_heard +
                          (member.record.dead() ? absl::ZeroDuration() : roster_.Window(member)) +
                          absl::Seconds(job_.policy().grace_s()) + kFenceMargin;
  if (confirmed || !member.record.managed() || safe <= context_.now()) {
    fences_.erase(member.number());
    return step_.Soon([this] { Step(); });
  }
  Timer& fence = fences_.try_emplace(member.number(), context_.timers).first->second;
  fence.Set(safe, [this, &member] { Fence(member); });
}

void Supervisor::NoteOutput(const v1::TaskId& id) {
  Task* task = attempt_.Find(id);
  if (task == nullptr) return;
  task->last_output = context_.now();
  if (!attempt_.IsSidecar(*task)) last_output_ = context_.now();
}

void Supervisor::AwaitOutput() {
  const absl::Duration patience = absl::Seconds(job_.policy().stall_timeout_s());
  if (patience == absl::ZeroDuration()) return;
  stall_.Set(last_output_ + patience, [this, patience] {
    if (last_output_ + patience > context_.now()) return AwaitOutput();
    const Attempt::Counts& counts = attempt_.counts();
    if (!stopping() && counts.unexited > 0 && counts.unsucceeded > 0) {
      Stop(Stalled(attempt_, patience));
    }
  });
}

void Supervisor::Stop(v1::Verdict cause) {
  if (!journal_->has_cause()) *journal_.Edit().mutable_cause() = std::move(cause);
  BeginStopping();
}

void Supervisor::BeginStopping() {
  last_words_.Clear();
  Reconsider();
  if (stopping()) return;
  journal_.Edit().set_phase(v1::JobStatus::STOPPING);
  observer_.WantsChanged(nullptr);
}

void Supervisor::Reconsider() {
  will_restart_.reset();
  step_.Soon([this] { Step(); });
}

void Supervisor::StartCommands() {
  record::Progress& progress = journal_.Edit();
  progress.set_phase(v1::JobStatus::RUNNING);
  progress.set_commands_started(true);
  last_output_ = context_.now();
  AwaitOutput();
  observer_.WantsChanged(nullptr);
}

void Supervisor::StopSidecars(bool at_once) {
  if (!at_once && !lingering_.empty()) return;
  lingering_.clear();
  for (int role = 0; role < job_.shape().roles_size(); ++role) {
    const v1::Role& declared = job_.shape().roles(role);
    if (declared.kind() != v1::Role::SIDECAR || sidecar_stopped_[role]) continue;
    const absl::Duration linger = absl::Seconds(at_once ? 0 : declared.linger_s());
    if (linger > absl::ZeroDuration()) {
      journal_.Notify(absl::StrCat(declared.name(), " stays for ", HumanDuration(linger), " more"));
    }
    lingering_.emplace_back(context_.timers).Set(context_.now() + linger, [this, role] {
      sidecar_stopped_[role] = true;
      for (Task& task : attempt_.tasks()) {
        if (task.role != role || !task.placed()) continue;
        EndUnmanaged(task);
        observer_.WantsChanged(&attempt_.MemberOf(task));
      }
      step_.Soon([this] { Step(); });
    });
  }
}

v1::Verdict Supervisor::Outcome() const {
  return journal_->has_cause() ? journal_->cause() : Judge(attempt_, secondary_);
}

void Supervisor::Step() {
  const Attempt::Counts& counts = attempt_.counts();
  if (!stopping()) {
    if (!secondary_.empty() ? counts.unexited == 0 : counts.undecided == 0) return BeginStopping();
    if (!journal_->commands_started() && counts.unready == 0 && secondary_.empty()) StartCommands();
    return;
  }
  if (!std::exchange(unmanaged_ended_, true)) {
    for (Task& task : attempt_.tasks()) {
      if (!attempt_.IsSidecar(task)) EndUnmanaged(task);
    }
  }
  // Tasks that were asked to stop may still need each other, to save a checkpoint.
  const bool orderly = journal_->has_cause() ? journal_->cause().result() == v1::Verdict::STOPPED
                                             : secondary_.empty();
  if ((!orderly || counts.unexited == 0) && counts.unsucceeded > 0 &&
      !std::exchange(failure_announced_, true)) {
    observer_.AttemptFailed(journal_->has_cause() ? journal_->cause().summary()
                                                  : "a task has lost its peer");
  }
  if (counts.open > 0) return;

  if (!will_restart_) will_restart_ = observer_.WillRestart(Outcome());
  // Those on a lost host too, in case it comes back.
  if (counts.open_sidecars > 0 || *will_restart_) {
    StopSidecars(*will_restart_ || journal_->stop_signal() != 0 || !journal_->commands_started());
  }
  if (counts.open_sidecars > 0) return;
  if (*will_restart_ && !fences_.empty()) {
    if (std::exchange(fence_announced_, true)) return;
    return journal_.Notify(absl::StrCat(Outcome().summary(), "; waiting until the tasks on ",
                                        roster_.members()[fences_.begin()->first].name(),
                                        " must have stopped"));
  }
  v1::Verdict verdict = Outcome();
  CompleteVerdict(attempt_, verdict);
  observer_.AttemptEnded(std::move(verdict), *will_restart_);
}

}  // namespace muster
