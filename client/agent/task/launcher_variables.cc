#include "client/agent/task/launcher_variables.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/limits.h"

namespace muster {
namespace {

// What a variable tells. Those up to kLocalRanks apply only to a task that has a rank.
enum class PlaceFact {
  kRank,
  kLocalRank,
  kNodeRank,
  kLocalSize,
  kLocalRanks,
  kSize,
  kNodeCount,
  kNodeList,
  kTasksPerNode,
  // The number of tasks on each node, if all have the same.
  kEvenLocalSize,
};

struct PlaceVariable {
  absl::string_view name;
  PlaceFact fact;
};

// Wrappers take the first of the job's nodes for rank 0's, so those variables are here too.
constexpr PlaceVariable kPlaceVariables[] = {
    {"SLURM_PROCID", PlaceFact::kRank},
    {"SLURM_LOCALID", PlaceFact::kLocalRank},
    {"SLURM_NODEID", PlaceFact::kNodeRank},
    {"SLURM_GTIDS", PlaceFact::kLocalRanks},
    {"SLURM_NTASKS", PlaceFact::kSize},
    {"SLURM_NPROCS", PlaceFact::kSize},
    {"SLURM_STEP_NUM_TASKS", PlaceFact::kSize},
    {"SLURM_NNODES", PlaceFact::kNodeCount},
    {"SLURM_JOB_NUM_NODES", PlaceFact::kNodeCount},
    {"SLURM_STEP_NUM_NODES", PlaceFact::kNodeCount},
    {"SLURM_NODELIST", PlaceFact::kNodeList},
    {"SLURM_JOB_NODELIST", PlaceFact::kNodeList},
    {"SLURM_STEP_NODELIST", PlaceFact::kNodeList},
    {"SLURM_TASKS_PER_NODE", PlaceFact::kTasksPerNode},
    {"SLURM_STEP_TASKS_PER_NODE", PlaceFact::kTasksPerNode},
    {"SLURM_NTASKS_PER_NODE", PlaceFact::kEvenLocalSize},
    // Open MPI. Its "node rank" counts a node's processes, not the nodes.
    {"OMPI_COMM_WORLD_RANK", PlaceFact::kRank},
    {"OMPI_COMM_WORLD_LOCAL_RANK", PlaceFact::kLocalRank},
    {"OMPI_COMM_WORLD_NODE_RANK", PlaceFact::kLocalRank},
    {"OMPI_COMM_WORLD_LOCAL_SIZE", PlaceFact::kLocalSize},
    {"OMPI_COMM_WORLD_SIZE", PlaceFact::kSize},
    // Hydra, and srun's PMI.
    {"PMI_RANK", PlaceFact::kRank},
    {"MPI_LOCALRANKID", PlaceFact::kLocalRank},
    {"MPI_LOCALNRANKS", PlaceFact::kLocalSize},
    {"PMI_SIZE", PlaceFact::kSize},
};

// Returns the ranks on the task's node, or nothing if other agents have some of them.
std::string RanksOnNode(const v1::Placement& placement) {
  std::vector<int> ranks;
  for (const v1::Assignment& assignment : placement.assignments()) {
    if (assignment.has_rank()) ranks.push_back(assignment.rank());
  }
  std::ranges::sort(ranks);
  return std::ssize(ranks) == placement.local_world_size() ? absl::StrJoin(ranks, ",") : "";
}

// Returns nothing if the fact is not known, or does not apply to the task.
std::string ValueOfFact(PlaceFact fact, const TaskContext& context) {
  const v1::Placement& placement = context.placement();
  if (fact <= PlaceFact::kLocalRanks && !context.assignment.has_rank()) return "";
  if (placement.world_size() == 0) return "";
  switch (fact) {
    case PlaceFact::kRank:
      return absl::StrCat(context.assignment.rank());
    case PlaceFact::kLocalRank:
      return absl::StrCat(context.assignment.local_rank());
    case PlaceFact::kNodeRank:
      return absl::StrCat(placement.node_rank());
    case PlaceFact::kLocalSize:
      return absl::StrCat(placement.local_world_size());
    case PlaceFact::kLocalRanks:
      return RanksOnNode(placement);
    case PlaceFact::kSize:
      return absl::StrCat(placement.world_size());
    case PlaceFact::kNodeCount:
      return absl::StrCat(placement.num_nodes());
    case PlaceFact::kNodeList:
      return placement.node_list();
    case PlaceFact::kTasksPerNode:
      return placement.tasks_per_node();
    case PlaceFact::kEvenLocalSize: {
      const std::string& counts = placement.tasks_per_node();
      return absl::StrContains(counts, ',') ? "" : counts.substr(0, counts.find('('));
    }
  }
  return "";
}

}  // namespace

bool IsUnderSlurm(const Variables& inherited) { return inherited.contains("SLURM_JOB_ID"); }

bool HasLauncherVariables(const Variables& inherited) {
  return IsUnderSlurm(inherited) || inherited.contains("OMPI_COMM_WORLD_RANK");
}

bool HasAgentsMpiPlace(const TaskContext& context) {
  return std::ranges::all_of(kPlaceVariables, [&](const PlaceVariable& variable) {
    const auto inherited = context.host.inherited.find(std::string(variable.name));
    return absl::StartsWith(variable.name, "SLURM_") || inherited == context.host.inherited.end() ||
           inherited->second == ValueOfFact(variable.fact, context);
  });
}

void AddLauncherVariables(const TaskContext& context, Variables& variables) {
  const Variables& inherited = context.host.inherited;
  for (const auto& [name, fact] : kPlaceVariables) {
    const bool is_slurms = absl::StartsWith(name, "SLURM_");
    if (is_slurms ? !IsUnderSlurm(inherited) : !inherited.contains(std::string(name))) continue;
    const std::string value = ValueOfFact(fact, context);
    // The limit counts the `=` and a final NUL.
    if (value.empty() || std::ssize(name) + std::ssize(value) + 2 > kMaxVariableBytes) continue;
    variables.try_emplace(std::string(name), value);
  }
}

bool IsStaleLauncherVariable(absl::string_view name) {
  // Muster passes the agent's descriptors to no task.
  if (name == "PMI_FD") return true;
  const auto* variable = std::ranges::find(kPlaceVariables, name, &PlaceVariable::name);
  if (variable == std::end(kPlaceVariables)) return false;
  // A server that sends no list leaves the allocation's own, which is true of the allocation.
  return variable->fact != PlaceFact::kNodeList || name == "SLURM_STEP_NODELIST";
}

}  // namespace muster
