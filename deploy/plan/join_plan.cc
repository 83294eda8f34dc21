#include "deploy/plan/join_plan.h"

#include <algorithm>
#include <optional>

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

absl::Status AddClaimedSlots(const JobSettings& job, AgentPlan& plan) {
  absl::flat_hash_set<std::string> claimed;
  for (const v1::TaskRange& range : job.claims) {
    const v1::TaskId last = MakeTaskId(range.role(), range.last());
    if (plan.has_shape()) RETURN_IF_ERROR(Annotate(CheckTaskExists(last, plan.shape()), "--task"));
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

// Returns this agent's part of `tasks`, or the largest part where its rank is not known.
int ShareOfTasks(int tasks, const AgentPlan& plan) {
  const int nodes = plan.shape().min_nodes();
  if (nodes == 0) return 1;
  const bool exact = plan.has_node_rank() && nodes == plan.shape().max_nodes();
  const bool larger = exact ? plan.node_rank() < tasks % nodes : tasks % nodes > 0;
  return std::max(tasks / nodes + (larger ? 1 : 0), 1);
}

// Returns how many slots this agent keeps for the role, or nothing if the role takes open slots.
std::optional<int> OwnSlotsOf(const v1::Role& role, const JobSettings& job, const AgentPlan& plan,
                              const std::string& host) {
  const bool extra = NeedsExtraSlots(job, role);
  if (role.hosts().empty()) {
    if (!extra) return std::nullopt;
    return plan.node_rank() == 0 ? role.count() : 0;
  }
  if (!extra && (job.per_host > 0 || job.per_gpu)) return std::nullopt;
  if (!absl::c_linear_search(role.hosts(), host)) return 0;
  return std::max((role.count() + role.hosts_size() - 1) / role.hosts_size(), 1);
}

absl::Status AddOpenSlots(const JobSettings& job, const std::string& host, AgentPlan& plan) {
  int tasks = 0;
  for (const v1::Role& role : plan.shape().roles()) {
    const std::optional<int> own = OwnSlotsOf(role, job, plan, host);
    RETURN_IF_ERROR(AddSlots(plan, own.value_or(0), role.name()));
    if (!own) tasks += std::max(role.count(), LeastCount(role));
  }
  plan.set_slot_per_gpu(job.per_gpu);
  if (job.per_gpu) return absl::OkStatus();
  return AddSlots(plan, job.per_host > 0 ? job.per_host : ShareOfTasks(tasks, plan));
}

SchedulerInfo SchedulerInfoForJoin(const JobSettings& job, const LauncherEnv& environment) {
  SchedulerInfo scheduler = DetectScheduler(environment);
  // A join that is given another rank than its scheduler's is one of several separate launches, so
  // the scheduler's rank, size and step do not apply.
  const bool agrees = !job.node_rank || (job.node_rank == scheduler.rank && scheduler.size > 1);
  if (!agrees || !job.claims.empty()) {
    scheduler.rank = job.node_rank;
    scheduler.size.reset();
    if (!scheduler.allocation_id.empty()) scheduler.run_id = scheduler.allocation_id;
  }
  if (!job.run_id) return scheduler;
  // A script's own id, such as $SLURM_JOB_ID, is the same after a requeue.
  const bool requeued = scheduler.restarts > 0 && !job.run_id->empty();
  const std::string suffix = requeued ? absl::StrCat("-restart", scheduler.restarts) : "";
  scheduler.run_id = *job.run_id + suffix;
  return scheduler;
}

}  // namespace

absl::StatusOr<AgentPlan> PlanJoin(const JobSettings& job, const LauncherEnv& environment) {
  if (job.name.empty()) return InvalidArgument("name the job to join, as in --job resnet");
  ASSIGN_OR_RETURN(AgentPlan plan, MakeCommonPlan(job, environment, !job.agent.policy().dry_run()));
  const SchedulerInfo scheduler = SchedulerInfoForJoin(job, environment);
  plan.set_job(job.name);
  plan.set_run_id(scheduler.run_id);
  plan.set_host_name(scheduler.host_name);
  plan.set_node_group(scheduler.node_group);
  if (scheduler.rank) plan.set_node_rank(*scheduler.rank);

  v1::Shape& shape = *plan.mutable_shape();
  if (!job.nodes && scheduler.size) {
    shape.set_min_nodes(*scheduler.size);
    shape.set_max_nodes(*scheduler.size);
  }
  if (job.node_rank && shape.max_nodes() > 0 && *job.node_rank >= shape.max_nodes()) {
    return InvalidArgument("--node-rank ", *job.node_rank, " is too high for a job of ",
                           Plural(shape.max_nodes(), "node"), "; ranks count from 0");
  }
  if (job.nodes && !job.roles.empty()) SpreadByDefault(job, shape);
  if (!job.roles.empty() || shape.max_nodes() > 0) {
    RETURN_IF_ERROR(CheckCommonPlan(plan));
  } else if (WantsResources(shape)) {
    return InvalidArgument(
        "a join that asks for GPUs, CPUs or memory must also give the job's size; add -n or "
        "--nodes");
  } else {
    plan.clear_shape();
    plan.mutable_programs(0)->clear_role();
  }
  const std::string& host =
      scheduler.host_name.empty() ? environment.hostname : scheduler.host_name;
  RETURN_IF_ERROR(job.claims.empty() ? AddOpenSlots(job, host, plan) : AddClaimedSlots(job, plan));
  return plan;
}

}  // namespace muster
