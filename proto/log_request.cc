#include "proto/log_request.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/shape.h"

namespace muster {
namespace {

// The number of tasks in each role, or 0 where that is not known yet.
std::vector<int> KnownRoleSizes(const v1::JobStatus& job, bool may_grow) {
  std::vector<int> sizes;
  for (const v1::Role& role : job.shape().roles()) {
    sizes.push_back(role.count());
    // Another attempt may have had more tasks than this one.
    const bool resizable = job.shape().min_nodes() != job.shape().max_nodes();
    if (role.count() > 0 || (resizable && (may_grow || job.attempt() > 0))) continue;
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
  constexpr int kMostNamed = 16;
  for (const std::string& name : request.hosts()) {
    if (std::any_of(job.hosts().begin(), job.hosts().end(),
                    [&](const v1::HostStatus& host) { return host.name() == name; })) {
      continue;
    }
    std::string names;
    for (int i = 0; i < std::min(job.hosts_size(), kMostNamed); ++i) {
      absl::StrAppend(&names, i == 0 ? "; its hosts are " : ", ", job.hosts(i).name());
    }
    if (job.hosts_size() > kMostNamed) {
      absl::StrAppend(&names, " and ", job.hosts_size() - kMostNamed, " more");
    }
    return InvalidArgument("the job has no host ", Quoted(name), names);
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
