#include "deploy/plan/join_plan.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/roles.h"
#include "deploy/plan/scheduler.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

absl::Status AddSlots(AgentPlan& plan, int64_t count, const std::string& role = "") {
  if (plan.slots_size() + count > kMaxSlots) {
    return absl::OutOfRangeError(absl::StrCat("this join would run ", plan.slots_size() + count,
                                              " tasks; the limit is ", kMaxSlots));
  }
  for (int i = 0; i < count; ++i) plan.add_slots()->set_role(role);
  return absl::OkStatus();
}

absl::Status CheckClaim(const v1::TaskRange& range, const v1::Shape& shape) {
  const int role = FindRole(shape, range.role());
  const int count = role < 0 ? 0 : shape.roles(role).count();
  if (role >= 0 && (count == 0 || range.last() < count)) return absl::OkStatus();
  return InvalidArgument("--task: the job has no task ",
                         TaskName(MakeTaskId(range.role(), range.last())), "; it has ",
                         DescribeShape(shape));
}

absl::Status AddClaimedSlots(const JobSettings& job, AgentPlan& plan) {
  absl::flat_hash_set<std::string> claimed;
  for (const v1::TaskRange& range : job.claims) {
    if (plan.has_shape()) RETURN_IF_ERROR(CheckClaim(range, plan.shape()));
    if (!range.has_last()) {
      RETURN_IF_ERROR(AddSlots(plan, std::max(job.per_host, 1), range.role()));
      continue;
    }
    const int start = plan.slots_size();
    RETURN_IF_ERROR(AddSlots(plan, int64_t{range.last()} - range.first() + 1, range.role()));
    for (int i = start; i < plan.slots_size(); ++i) {
      plan.mutable_slots(i)->set_index(range.first() + (i - start));
      const std::string name = TaskName(MakeTaskId(range.role(), plan.slots(i).index()));
      if (!claimed.insert(name).second) return InvalidArgument("--task names ", name, " twice");
    }
  }
  return absl::OkStatus();
}

// This agent's part of `tasks`, or the largest part where its place is not known.
int ShareOfTasks(int tasks, const AgentPlan& plan) {
  const int nodes = plan.shape().min_nodes();
  if (nodes == 0) return 1;
  const bool exact = plan.has_node_rank() && nodes == plan.shape().max_nodes();
  const bool larger = exact ? plan.node_rank() < tasks % nodes : tasks % nodes > 0;
  return std::max(tasks / nodes + (larger ? 1 : 0), 1);
}

absl::Status AddOpenSlots(const JobSettings& job, const std::string& host, AgentPlan& plan) {
  int tasks = 0;
  for (const v1::Role& role : plan.shape().roles()) {
    const bool rides_along =
        role.kind() == v1::Role::SIDECAR || (job.per_gpu && !IsRanked(role) && !HasResources(role));
    if (!role.hosts().empty() && (rides_along || job.per_host == 0)) {
      if (!absl::c_linear_search(role.hosts(), host)) continue;
      const int share = (role.count() + role.hosts_size() - 1) / role.hosts_size();
      if (rides_along || !job.per_gpu)
        RETURN_IF_ERROR(AddSlots(plan, std::max(share, 1), role.name()));
    } else if (!rides_along) {
      tasks += std::max(role.count(), LeastCount(role));
    } else if (plan.node_rank() == 0) {
      RETURN_IF_ERROR(AddSlots(plan, role.count(), role.name()));
    }
  }
  plan.set_slot_per_gpu(job.per_gpu);
  if (job.per_gpu) return absl::OkStatus();
  return AddSlots(plan, job.per_host > 0 ? job.per_host : ShareOfTasks(tasks, plan));
}

// A join that is told its place may be one of several steps of an allocation, so
// the rank and size of its own step do not count.
SchedulerPlace PlaceOfJoin(const JobSettings& job, const LauncherEnv& environment) {
  SchedulerPlace place = FindSchedulerPlace(environment);
  const bool claims_by_index = absl::c_any_of(job.claims, [](auto& r) { return r.has_last(); });
  if (job.claims.empty() && !job.node_rank) return place;
  if (!job.claims.empty()) place.size.reset();
  if (!place.allocation_id.empty()) place.run_id = place.allocation_id;
  if (job.node_rank || claims_by_index || !place.allocation_id.empty()) place.rank = job.node_rank;
  return place;
}

}  // namespace

absl::StatusOr<AgentPlan> PlanJoin(const JobSettings& job, const LauncherEnv& environment) {
  if (job.name.empty()) return InvalidArgument("name the job to join, as in --job resnet");
  ASSIGN_OR_RETURN(AgentPlan plan, MakeCommonPlan(job, environment, /*needs_command=*/true));
  const SchedulerPlace place = PlaceOfJoin(job, environment);
  plan.set_job(job.name);
  plan.set_run_id(job.run_id.value_or(place.run_id));
  plan.set_host_name(place.host_name);
  plan.set_node_group(place.node_group);
  if (place.rank) plan.set_node_rank(*place.rank);

  v1::Shape& shape = *plan.mutable_shape();
  if (!job.nodes && place.size) {
    shape.set_min_nodes(*place.size);
    shape.set_max_nodes(*place.size);
  }
  if (job.node_rank && shape.max_nodes() > 0 && *job.node_rank >= shape.max_nodes()) {
    return InvalidArgument("--node-rank ", *job.node_rank, " is past the last of ",
                           Plural(shape.max_nodes(), "node"), "; ranks count from 0");
  }
  if (job.nodes && !job.roles.empty()) SpreadByDefault(job, shape);
  if (!job.roles.empty() || shape.max_nodes() > 0) {
    RETURN_IF_ERROR(CheckCommonPlan(plan));
  } else if (WantsResources(shape)) {
    return InvalidArgument("resources are part of the job's shape, so give its size too, with -n ",
                           "or --nodes");
  } else {
    plan.clear_shape();
    plan.mutable_programs(0)->clear_role();
  }
  const std::string& host = place.host_name.empty() ? environment.hostname : place.host_name;
  RETURN_IF_ERROR(job.claims.empty() ? AddOpenSlots(job, host, plan) : AddClaimedSlots(job, plan));
  return plan;
}

}  // namespace muster
