#include "tools/cli/dashboard/stacks_view.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/stacks.h"
#include "proto/tasks.h"
#include "tools/cli/dashboard/job_view.h"

namespace muster {

absl::StatusOr<JobStacks> JobStacks::Read(const Locator& locator, const v1::JobStatus& job,
                                          const std::string& task) {
  v1::GetStacksRequest request;
  if (!task.empty()) {
    RETURN_IF_ERROR(ParseTask(task).status());
    ASSIGN_OR_RETURN(*request.mutable_tasks(), ParseSelector(task));
  }
  if (job.has_verdict()) return Stored(job);
  ASSIGN_OR_RETURN(LocatedJob found, locator.Find(job.id()));
  absl::StatusOr<v1::Stacks> stacks =
      locator.CallOrReadEnded(found, [&](const Client& client) { return client.Stacks(request); });
  // The job has ended since its status was read, or is between two attempts.
  if (absl::IsFailedPrecondition(stacks.status()) || absl::IsAborted(stacks.status())) {
    return Stored(job);
  }
  if (absl::IsUnavailable(stacks.status())) return stacks.status();
  JobStacks live;
  if (stacks.ok()) {
    live.stacks_ = *std::move(stacks);
    live.caption_ = "Read from the running tasks.";
    live.read_at_ = ToSeconds(absl::Now());
  } else {
    live.caption_ =
        Printable(absl::StrCat("The stacks cannot be read: ", stacks.status().message()));
  }
  return live;
}

JobStacks JobStacks::Stored(const v1::JobStatus& job) {
  JobStacks stored;
  stored.caption_ = "No task is running, and no stacks were saved at a failure.";
  const auto take = [&](const v1::Verdict& verdict) {
    if (verdict.stacks().groups().empty()) return;
    stored.stacks_ = verdict.stacks();
    stored.caption_ = absl::StrCat("Taken when attempt ", verdict.attempt(), " failed.");
  };
  for (const v1::Verdict& verdict : job.earlier_attempts()) take(verdict);
  take(job.verdict());
  return stored;
}

dashboard::StacksView JobStacks::View(const std::string& task) const {
  v1::Stacks own;
  if (!task.empty()) {
    for (const v1::StackGroup& group : stacks_.groups()) {
      const auto& members = group.members();
      if (std::ranges::find(members, task, &v1::MainProcess::task) != members.end()) {
        *own.add_groups() = group;
      }
    }
    // These may say why the task has no stack.
    if (own.groups().empty()) *own.mutable_unread() = stacks_.unread();
  }
  dashboard::StacksView view;
  view.set_read_at(read_at_);
  view.set_text(FormatStacks(task.empty() ? stacks_ : own, kPaintedStyle));
  const bool left_out = view.text().empty() && !stacks_.groups().empty();
  view.set_caption(left_out ? absl::StrCat(caption_, " They do not include ", task, ".")
                            : caption_);
  return view;
}

}  // namespace muster
