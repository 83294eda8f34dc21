#include "client/agent/shell/keeper_link.h"

#include <csignal>
#include <utility>

#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "client/agent/task/frameworks.h"
#include "proto/limits.h"

namespace muster {

KeeperLink::KeeperLink(int slot, EventLoop& loop, CoreAccess core, HostResources& host,
                       OutputSink& sink, const UserPatterns& patterns, PmiServer& pmi)
    : slot_(slot),
      loop_(loop),
      core_(std::move(core)),
      host_(host),
      pmi_(pmi),
      keeper_(host.keepers[slot]),
      patterns_(patterns),
      output_(loop, sink, [this] { core_().TaskPrinted(slot_); }) {
  WatchSocket();
}

absl::Status KeeperLink::EnsureKeeper() {
  keeper_.socket.Transfer();  // This notices a keeper that died just now.
  if (keeper_.socket.open() && !is_last_task_) return absl::OkStatus();
  readable_ = {};
  writable_ = {};
  RETURN_IF_ERROR(host_.ReplaceKeeper(slot_));
  WatchSocket();
  return absl::OkStatus();
}

absl::Status KeeperLink::Start(KeeperOrder order, PreparedTask task, const TaskContext& context,
                               int input) {
  RETURN_IF_ERROR(EnsureKeeper());
  has_task_ = true;
  is_last_task_ = order.last_task();
  has_exited_ = false;
  output_before_stop_.reset();
  gpu_advice_ = std::move(task.gpu_advice);
  scratch_ = task.spec.scratch();
  output_.Begin(keeper_.output, context.wanted.attempt(), context.task());
  if (!task.remark.empty()) output_.Remark(task.remark);
  *order.mutable_start() = std::move(task.spec);
  Send(order, input);
  return absl::OkStatus();
}

void KeeperLink::Send(const KeeperOrder& order, int input) {
  if (!has_task_) return;
  if (order.want() >= v1::Assignment::STOP && !has_exited_ && !output_before_stop_) {
    output_before_stop_ = output_.ReadRecent();
  }
  keeper_.socket.Send(order, input);
  WatchSocket();
}

void KeeperLink::ReportUncaught(const std::string& type) {
  if (!has_task_ || has_exited_) return;
  v1::TaskError error = output_.ReadRecent().FirstError(patterns_);
  if (error.kind() == v1::TaskError::NONE) {
    // The program sends its errors elsewhere, so this one may well be about a peer.
    const bool any_library_raises_it = type == "RuntimeError" || absl::StartsWith(type, "Dist");
    if (any_library_raises_it) return;
    error.set_kind(v1::TaskError::OWN);
    error.set_message(type);
  }
  error.set_caught(false);
  core_().TaskLingers(slot_, std::move(error));
}

void KeeperLink::Abort(const PmiAbort& abort) {
  if (has_task_ && !abort.remark.empty()) output_.Remark(abort.remark);
  KeeperOrder order;
  order.set_abort_code(abort.code);
  Send(order);
}

void KeeperLink::WatchSocket() {
  const MessageSocket& socket = keeper_.socket;
  if (!readable_.active()) readable_ = loop_.OnReadable(socket.fd(), [this] { Transfer(); });
  if (!socket.has_unsent()) {
    writable_ = {};
  } else if (!writable_.active()) {
    writable_ = loop_.OnWritable(socket.fd(), [this] { Transfer(); });
  }
}

// Returns whether the core was told anything.
bool KeeperLink::Transfer() {
  keeper_.socket.Transfer();
  bool reported = false;
  for (KeeperReport report; keeper_.socket.Receive(report) && has_task_; reported = true) {
    if (!report.hang_notice().empty()) {
      output_.Remark(report.hang_notice());
      continue;
    }
    step_pid_ = report.state().pid();
    AddEvidence(report);
    if (report.state().phase() == v1::TaskState::ENDED) EndTask();
    core_().KeeperReported(slot_, report);
  }
  if (keeper_.socket.open()) {
    WatchSocket();
    return reported;
  }
  readable_ = {};
  writable_ = {};
  host_.EndKeeper(slot_);
  if (has_task_) LoseTask("its keeper was killed");
  return true;
}

void KeeperLink::DropIfSilent() {
  if (!has_task_ || Transfer()) return;
  readable_ = {};
  writable_ = {};
  // From here on the keeper is one of the orphans, and is killed with them.
  keeper_.pid = 0;
  keeper_.socket = MessageSocket();
  LoseTask("its keeper did not answer, and was killed");
}

void KeeperLink::EndTask() {
  has_task_ = false;
  step_pid_ = 0;
  output_.StopWatching();
  if (!is_last_task_) host_.RemoveTaskScratch(scratch_);
}

void KeeperLink::LoseTask(const std::string& how) {
  EndTask();
  core_().KeeperLost(slot_, how, output_.TakeRecent().Tail(v1::LogChunk::STDERR));
}

void KeeperLink::AddEvidence(KeeperReport& report) {
  v1::TaskState& state = *report.mutable_state();
  if (state.has_exit() && !has_exited_) {
    has_exited_ = true;
    AddEvidence(report.error_file(), *state.mutable_exit());
    pmi_.ReviewExit(slot_, *state.mutable_exit());
  }
  if (state.has_finalizer() && state.phase() == v1::TaskState::ENDED) {
    state.mutable_finalizer()->set_stderr_tail(output_.TakeRecent().Tail(v1::LogChunk::STDERR));
  }
}

void KeeperLink::AddEvidence(const std::string& error_file, v1::Exit& exit) {
  // The output is taken even after a success, so that the finalizer's begins here.
  const RecentOutput recent = output_.TakeRecent();
  const RecentOutput& telling =
      exit.induced() && output_before_stop_ ? *output_before_stop_ : recent;
  // A program may also catch an error, print it and exit with 0.
  v1::TaskError error = telling.FirstError(patterns_);
  if (exit.code() != 0 || error.kind() != v1::TaskError::NONE) {
    *exit.mutable_error() = std::move(error);
  }
  if (exit.code() == 0) return;
  std::string tail = recent.Tail(v1::LogChunk::STDERR);
  if (tail.empty()) exit.set_stdout_tail(recent.Tail(v1::LogChunk::STDOUT));
  if (exit.detail().empty() && TellsOfMissingGpu(tail)) exit.set_detail(gpu_advice_);
  exit.set_stderr_tail(std::move(tail));
  exit.set_error_file(ErrorFileMessage(error_file));
  // This goes by the code and not by the signal, since a shell around the victim exits with 137.
  if (exit.code() == kExitSignalBase + SIGKILL && !exit.induced() && exit.out_of_memory().empty()) {
    exit.set_out_of_memory(host_.oom.Evidence());
  }
}

}  // namespace muster
