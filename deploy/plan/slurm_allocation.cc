#include "deploy/plan/slurm_allocation.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/slurm_job.h"
#include "deploy/plan/values.h"
#include "proto/limits.h"
#include "proto/node_list.h"

namespace muster {
namespace {

// The variables in which sbatch and salloc repeat a request, each with the field in which scontrol
// shows it. A variable whose field is missing was inherited from another job.
constexpr std::pair<const char*, const char*> kRequestVariables[] = {
    {"SLURM_CPUS_PER_TASK", "CPUs/Task"},
    {"SLURM_CPUS_PER_GPU", "CpusPerTres"},
    {"SLURM_GPUS", "TresPerJob"},
    {"SLURM_GPUS_PER_NODE", "TresPerNode"},
    {"SLURM_GPUS_PER_TASK", "TresPerTask"},
    {"SLURM_NTASKS_PER_GPU", "NtasksPerTRES"},
    {"SLURM_MEM_PER_CPU", "MinMemoryCPU"},
    {"SLURM_MEM_PER_GPU", "MemPerTres"},
    {"SLURM_MEM_PER_NODE", "MinMemoryNode"},
};

// Reads "2(x3),1" as 2, 2, 2, 1.
absl::StatusOr<std::vector<int>> ParseTasksPerNode(absl::string_view text, int nodes) {
  std::vector<int> counts;
  for (const absl::string_view run : absl::StrSplit(text, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(run, "(x");
    ASSIGN_OR_RETURN(const int count, ParseNumber(parts.first, 1, kMaxSlots));
    const absl::string_view times =
        parts.second.empty() ? "1" : absl::StripSuffix(parts.second, ")");
    ASSIGN_OR_RETURN(const int repeats, ParseNumber(times, 1, nodes));
    counts.insert(counts.end(), repeats, count);
    if (std::ssize(counts) > nodes) break;
  }
  if (std::ssize(counts) == nodes) return counts;
  return InvalidArgument(Quoted(text), " does not fit ", Plural(nodes, "node"));
}

// Deals `tasks` out to the nodes in turn, each up to its room, and the rest evenly.
std::vector<int> DealTasks(int tasks, const std::vector<int>& room) {
  std::vector<int> counts(room.size());
  std::vector<size_t> open(room.size());
  std::iota(open.begin(), open.end(), 0);
  while (tasks > 0 && !open.empty()) {
    for (size_t i = 0; i < open.size() && tasks > 0; ++i, --tasks) ++counts[open[i]];
    std::erase_if(open, [&](size_t node) { return counts[node] >= room[node]; });
  }
  for (int i = 0; i < tasks; ++i) ++counts[i % counts.size()];
  return counts;
}

// Reads one component, with the variables that Slurm sets for it.
class ComponentReader {
 public:
  ComponentReader(const SlurmComponent& component, std::optional<int> het_group,
                  const LauncherEnv& environment)
      : component_(component), het_group_(het_group), environment_(environment) {}

  // Returns nothing if the component was not asked for a number of tasks.
  std::vector<int> TasksPerNode() const {
    const int nodes = static_cast<int>(component_.nodes.size());
    const int per_node = component_.Count("NtasksPerN:B:S:C");
    int tasks = component_.Count("NumTasks");
    if (tasks == 0) {
      tasks = static_cast<int>(std::min<int64_t>(int64_t{per_node} * nodes, kMaxTasks));
    }
    const bool asked = tasks > nodes || per_node > 0 || Get("SLURM_NTASKS") == absl::StrCat(tasks);
    if (!asked || tasks < nodes) return {};

    std::vector<int> limits;
    std::vector<int> room;
    for (const SlurmComponent::Node& node : component_.nodes) {
      limits.push_back(std::min(per_node > 0 ? per_node : kMaxTasks, MostTasksForGpus(node)));
      room.push_back(
          std::min(limits.back(), node.cpus / std::max(component_.Count("CPUs/Task"), 1)));
    }
    // Slurm's own division knows more about cores. But in a step it is that of the step, and it
    // takes no account of GPUs.
    const auto given = ParseTasksPerNode(Get("SLURM_TASKS_PER_NODE"), nodes);
    const bool fits = given.ok() && std::ranges::equal(*given, limits, std::less_equal()) &&
                      std::accumulate(given->begin(), given->end(), int64_t{0}) == tasks;
    return fits ? *given : DealTasks(tasks, room);
  }

  GpuBinding Binding() const {
    // It reads like "gpu:none", "gpu:single:2" or "gres/gpu:verbose,per_task:1".
    const absl::string_view asked = component_.Field("TresBind");
    if (absl::StrContains(asked, "none")) return {};
    const int per_task = std::max(component_.GpusIn("TresPerTask"), CountAfter(asked, "per_task:"));
    if (per_task > 0) return {.gpus_per_task = per_task};
    const int per_gpu = std::max(component_.Count("NtasksPerTRES"), CountAfter(asked, "single:"));
    return {.gpus_per_task = std::min(per_gpu, 1), .shared = per_gpu > 1};
  }

  SlurmNode Describe(const SlurmComponent::Node& node) {
    // The types are left out, since slurmctld would refuse a type that the job did not name.
    SlurmNode described = {.het_group = het_group_,
                           .gres = absl::StrJoin(node.gres, ",", absl::PairFormatter(":")),
                           .unlike_nodes = NodesUnlike(node),
                           .cpus = node.cpus,
                           .gpus = node.gpus()};
    const auto add = [&](const char* name, absl::string_view value) {
      if (value.empty()) return;
      Variable& variable = described.variables.emplace_back();
      variable.set_name(name);
      variable.set_value(std::string(value));
    };
    // A step in one component would have that component's id.
    add("SLURM_JOB_ID", environment_.Get("SLURM_JOB_ID"));
    for (const auto& [name, field] : kRequestVariables) {
      if (!component_.Field(field).empty()) add(name, Get(name));
    }
    return described;
  }

 private:
  absl::string_view Get(const char* name) const {
    return environment_.Get(het_group_ ? absl::StrCat(name, "_HET_GROUP_", *het_group_) : name);
  }

  const std::string& NodesUnlike(const SlurmComponent::Node& node) {
    const auto [list, is_new] = unlike_nodes_.try_emplace(node.gres);
    if (!is_new) return list->second;
    std::vector<std::string> names;
    for (const SlurmComponent::Node& other : component_.nodes) {
      if (other.gres != node.gres) names.push_back(other.name);
    }
    list->second = FormatNodeList(names);
    return list->second;
  }

  static int CountAfter(absl::string_view text, absl::string_view word) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(text, word);
    const absl::string_view digits = parts.second.substr(0, parts.second.find_first_of(",+"));
    // Text without the word has no count.
    return ParseNumber(digits, 0, kMaxSlots).value_or(0);
  }

  int MostTasksForGpus(const SlurmComponent::Node& node) const {
    const int per_task = component_.GpusIn("TresPerTask");
    const int per_gpu = std::min(component_.Count("NtasksPerTRES"), kMaxSlots);
    if (per_task > 0) return node.gpus() / per_task;
    return per_gpu > 0 ? node.gpus() * per_gpu : kMaxTasks;
  }

  const SlurmComponent& component_;
  const std::optional<int> het_group_;
  const LauncherEnv& environment_;
  // Nodes with equal resources share a list.
  std::map<std::map<std::string, int64_t>, std::string> unlike_nodes_;
};

absl::Status CheckComponent(const SlurmComponent& component) {
  const std::string job = absl::StrCat("Slurm job ", Printable(component.Field("JobId")));
  const absl::string_view state = component.Field("JobState");
  if (state != "RUNNING" && state != "CONFIGURING") {
    return absl::FailedPreconditionError(absl::StrCat(job, " is ", Printable(state),
                                                      ", so its nodes cannot be used; get a new ",
                                                      "allocation, or name hosts with -H"));
  }
  const bool wants_gpus = std::ranges::any_of(
      std::vector<std::string>{"TresPerJob", "TresPerNode", "TresPerSocket", "TresPerTask"},
      [&](const std::string& field) { return component.GpusIn(field) > 0; });
  const bool has_gpus = std::ranges::any_of(component.nodes, &SlurmComponent::Node::gpus);
  if (std::ssize(component.nodes) == std::max(component.Count("NumNodes"), 1) &&
      (has_gpus || !wants_gpus)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("'scontrol --details show job' does not list all the nodes and GPUs of ", job,
                   ", so Muster cannot use them all; start 'muster join' with srun instead"));
}

absl::StatusOr<Allocation> ReadComponents(const std::vector<SlurmComponent>& components,
                                          const LauncherEnv& environment) {
  Allocation allocation;
  HostList list;
  for (const SlurmComponent& component : components) {
    RETURN_IF_ERROR(CheckComponent(component));
    std::optional<int> het_group;
    if (components.size() > 1) het_group = component.Count("HetJobOffset");
    ComponentReader reader(component, het_group, environment);
    if (&component == &components.front()) allocation.gpu_binding = reader.Binding();
    if (allocation.gpu_binding != reader.Binding()) allocation.gpu_binding.reset();

    const std::vector<int> tasks = reader.TasksPerNode();
    for (size_t i = 0; i < component.nodes.size(); ++i) {
      const SlurmComponent::Node& node = component.nodes[i];
      if (!allocation.slurm_nodes.emplace(node.name, reader.Describe(node)).second) {
        return absl::FailedPreconditionError(absl::StrCat(
            "two components of the Slurm job share ", Printable(node.name), ", and Muster has ",
            "one step on each node; give them separate nodes, or start 'muster join' with srun"));
      }
      RETURN_IF_ERROR(list.Add(tasks.empty() ? node.name : absl::StrCat(node.name, "*", tasks[i])));
    }
  }
  allocation.hosts = list.Hosts();
  return allocation;
}

// The variables are enough for a job that has one component and no GPUs.
absl::StatusOr<Allocation> ReadSlurmVariables(const LauncherEnv& environment) {
  HostList list;
  RETURN_IF_ERROR(Annotate(list.Add(environment.Get("SLURM_JOB_NODELIST")), "SLURM_JOB_NODELIST"));
  Allocation allocation = {.hosts = list.Hosts()};
  for (const Host& host : allocation.hosts) allocation.slurm_nodes[host.name] = {};
  // Where no tasks were asked for, SLURM_TASKS_PER_NODE may count CPUs.
  const absl::string_view shares = environment.Get("SLURM_TASKS_PER_NODE");
  const bool asked =
      environment.GetCount("SLURM_NTASKS") || environment.GetCount("SLURM_NTASKS_PER_NODE");
  if (!asked || shares.empty()) return allocation;
  const auto counts = ParseTasksPerNode(shares, static_cast<int>(allocation.hosts.size()));
  RETURN_IF_ERROR(Annotate(counts.status(), "SLURM_TASKS_PER_NODE"));
  for (size_t i = 0; i < counts->size(); ++i) allocation.hosts[i].slots = (*counts)[i];
  return allocation;
}

}  // namespace

absl::StatusOr<Allocation> FindSlurmAllocation(const LauncherEnv& environment) {
  // Slurm numbers its batch and interactive steps near 2^32, which is no count. The shell of
  // `srun --pty` is a step's task too, but a user works in it.
  if (environment.GetCount("SLURM_STEP_ID") && environment.Get("SLURM_PTY_PORT").empty()) {
    const int copies = environment.GetCount("SLURM_STEP_NUM_TASKS").value_or(1);
    if (copies <= 1) return Allocation();
    return InvalidArgument("this is one of ", copies, " tasks of srun, which would run ", copies,
                           " separate jobs; for one job call 'muster run' without srun, or start ",
                           "'muster join' with it; for a job in each task, add -H localhost");
  }
  const std::string id(environment.Get("SLURM_JOB_ID"));
  if (id.empty()) return ReadSlurmVariables(environment);
  const absl::StatusOr<std::string> text = environment.show_slurm_job(id);
  const bool needs_scontrol = std::ranges::any_of(
      std::vector<std::string>{"SLURM_HET_SIZE", "SLURM_GPUS", "SLURM_GPUS_PER_TASK"},
      [&](const std::string& name) { return !environment.Get(name).empty(); });
  // A container may have ssh, but not Slurm's commands.
  if (absl::IsNotFound(text.status()) && !needs_scontrol) return ReadSlurmVariables(environment);
  const auto components = text.ok() ? ParseSlurmJob(*text, id) : text.status();
  if (components.ok()) return ReadComponents(*components, environment);
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot learn from scontrol what Slurm job ", Printable(id), " has: ",
      components.status().message(), "; to run without the allocation, name hosts with -H"));
}

}  // namespace muster
