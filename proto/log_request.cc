#include "proto/log_request.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/policy.h"
#include "proto/shape.h"

namespace muster {
namespace {

// Returns the number of tasks in each role, or 0 where that is not known yet.
std::vector<int> KnownRoleSizes(const v1::JobStatus& job, bool may_grow) {
  std::vector<int> sizes;
  for (const v1::Role& role : job.shape().roles()) {
    sizes.push_back(role.count());
    // Another attempt may have had more tasks than this one.
    if (role.count() > 0 || (MayChangeSize(job.shape()) && (may_grow || job.attempt() > 0))) {
      continue;
    }
    sizes.back() = static_cast<int>(std::count_if(
        job.tasks().begin(), job.tasks().end(),
        [&](const v1::TaskStatus& task) { return task.task().role() == role.name(); }));
  }
  return sizes;
}

absl::Status CheckSelectedTasks(const v1::ReadLogsRequest& request, const v1::JobStatus& job,
                                bool may_grow) {
  if (request.tasks().empty()) return absl::OkStatus();
  const std::vector<int> sizes = KnownRoleSizes(job, may_grow);
  for (const v1::TaskRange& range : request.tasks()) {
    const int role = FindRole(job.shape(), range.role());
    if (role >= 0 && (sizes[role] == 0 || range.first() < sizes[role])) continue;
    std::vector<std::string> roles;
    for (int i = 0; i < job.shape().roles_size(); ++i) {
      roles.push_back(absl::StrCat(job.shape().roles(i).name(), sizes[i] > 0 ? ":0" : ""));
      if (sizes[i] > 1) absl::StrAppend(&roles.back(), "-", sizes[i] - 1);
    }
    const std::string missing = role < 0 ? absl::StrCat("role ", Quoted(range.role()))
                                         : absl::StrCat("task ", range.role(), ":", range.first());
    return InvalidArgument("the job has no ", missing, "; its tasks are ",
                           absl::StrJoin(roles, ", "));
  }
  return absl::OkStatus();
}

absl::Status CheckSelectedHosts(const v1::ReadLogsRequest& request, const v1::JobStatus& job) {
  if (request.hosts().empty()) return absl::OkStatus();
  std::vector<std::string> names;
  for (const v1::HostStatus& host : job.hosts()) names.push_back(host.name());
  for (const std::string& name : request.hosts()) {
    if (std::ranges::find(names, name) != names.end()) continue;
    return InvalidArgument("the job has no host ", Quoted(name),
                           names.empty() ? "" : "; its hosts are ", ListSome(names, 16));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSelectors(const v1::ReadLogsRequest& request, const v1::JobStatus& job) {
  const bool may_grow = request.follow() && job.phase() != v1::JobStatus::ENDED;
  RETURN_IF_ERROR(CheckSelectedTasks(request, job, may_grow));
  if (!may_grow || job.phase() != v1::JobStatus::GATHERING) {
    RETURN_IF_ERROR(CheckSelectedHosts(request, job));
  }
  if (request.attempt() < -1 - job.attempt() || (request.attempt() > job.attempt() && !may_grow)) {
    return InvalidArgument("the job has no attempt ", request.attempt(),
                           "; they count from 0, and its latest is ", job.attempt());
  }
  return absl::OkStatus();
}

}  // namespace muster
