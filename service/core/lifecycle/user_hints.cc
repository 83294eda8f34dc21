#include "service/core/lifecycle/user_hints.h"

#include "proto/shape.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

constexpr absl::Duration kIdleBeforeHint = absl::Seconds(10);
// More sidecars than this are left to `muster status`.
constexpr int kSidecarsAnnounced = 4;

bool IsChief(const v1::Role& role) { return role.name() == "chief" || role.name() == "master"; }

}  // namespace

void UserHints::TaskStarted(const Task& task) {
  if (!attempt_.IsSidecar(task) || task.index >= kSidecarsAnnounced) return;
  const bool web = attempt_.RoleOf(task).name() == "tensorboard";
  progress_.Notify(absl::StrCat(TaskName(attempt_.IdOf(task)), " is at ", web ? "http://" : "",
                                attempt_.AddressOf(task)));
}

void UserHints::TaskExited(const Task& task) {
  const v1::Exit& exit = task.state.exit();
  if (attempt_.IsSidecar(task)) {
    if (exit.code() == 0 || exit.induced() || task.index >= kSidecarsAnnounced) return;
    progress_.Notify(absl::StrCat("the sidecar ", attempt_.Describe(task), " ", DescribeExit(exit),
                                  "; the job goes on"));
    return;
  }
  // The first to finish starts the clock, and a chief restarts it.
  if (!task.succeeded() || explained_ || (idle_.pending() && !IsChief(attempt_.RoleOf(task)))) {
    return;
  }
  idle_.Set(context_.now() + kIdleBeforeHint, [this, &task] { ExplainIdling(task); });
}

void UserHints::ExplainIdling(const Task& finished) {
  if (progress_->phase() != v1::JobStatus::RUNNING) return;
  std::vector<v1::TaskId> running;
  bool all_unmanaged = true;
  absl::Time last_output = absl::InfinitePast();
  for (const Task& task : attempt_.tasks()) {
    if (!attempt_.Decides(task) || task.exited()) continue;
    running.push_back(attempt_.IdOf(task));
    all_unmanaged &= !attempt_.MemberOf(task).record.managed();
    last_output = std::max(last_output, task.last_output);
  }
  if (running.empty()) return;
  if (last_output + kIdleBeforeHint > context_.now()) {
    idle_.Set(last_output + kIdleBeforeHint, [this, &finished] { ExplainIdling(finished); });
  } else if (all_unmanaged) {
    explained_ = true;
    progress_.Notify(absl::StrCat("waiting for ", FormatTasks(running),
                                  ", which registered without a control stream, to call Leave"));
  } else if (IsChief(attempt_.RoleOf(finished))) {
    explained_ = true;
    const std::string& role = running[0].role();
    progress_.Notify(absl::StrCat(
        TaskName(attempt_.IdOf(finished)), " has finished, and the job waits for ",
        FormatTasks(running), "; if they only serve it, declare them with --role ", role, "=",
        attempt_.TasksOfRole(FindRole(attempt_.shape(), role)).size(), ":service"));
  }
}

}  // namespace muster
