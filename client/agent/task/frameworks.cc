#include "client/agent/task/frameworks.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/address.h"
#include "base/json.h"
#include "base/text.h"
#include "client/agent/task/launcher_variables.h"
#include "client/agent/task/placeholders.h"
#include "client/agent/task/programs.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr char kGpuMaskVariable[] = "CUDA_VISIBLE_DEVICES";

bool UsesFramework(const AgentPlan& plan, absl::string_view name) {
  return std::ranges::find(plan.frameworks(), name) != plan.frameworks().end();
}

void SetVariable(Variables& variables, const char* name, const absl::AlphaNum& value) {
  variables[name] = std::string(value.Piece());
}

bool RanksAskForDevices(const v1::Shape& shape) {
  return std::ranges::any_of(shape.roles(), [](const v1::Role& role) {
    return IsRanked(role) && role.resources().devices() > 0;
  });
}

bool SaysStandalone(const TaskContext& context) {
  const Program* program = FindProgram(context.plan, context.task().role());
  const auto says = [](const std::string& text) { return absl::StrContains(text, "--standalone"); };
  return program != nullptr &&
         (std::ranges::any_of(program->argv(), says) || says(program->shell_command()));
}

void AddTorch(const TaskContext& context, const std::string& error_file, Variables& variables) {
  const auto set = std::bind_front(SetVariable, std::ref(variables));
  const v1::Placement& placement = context.placement();
  set("MASTER_ADDR", placement.master_host());
  set("MASTER_PORT", placement.master_port());
  set("RANK", context.assignment.rank());
  set("WORLD_SIZE", placement.world_size());
  const NodePlace place = NodePlaceOf(context);
  set("LOCAL_RANK", place.local_rank);
  set("LOCAL_WORLD_SIZE", place.local_size);
  set("GROUP_RANK", place.node_rank);
  set("GROUP_WORLD_SIZE", place.num_nodes);
  // Lightning's Trainer and Fabric assume one node, and with one GPU would each train alone.
  if (place.num_nodes > 1) {
    set("PL_TRAINER_NUM_NODES", place.num_nodes);
    set("LT_NUM_NODES", place.num_nodes);
  }
  set("ROLE_NAME", context.task().role());
  set("ROLE_RANK", context.task().index());
  set("ROLE_WORLD_SIZE", context.assignment.role_size());
  set("TORCHELASTIC_RUN_ID", context.job.job_id());
  set("TORCHELASTIC_RESTART_COUNT", context.wanted.restarts());
  set("TORCHELASTIC_MAX_RESTARTS", context.job.policy().max_restarts());
  set("TORCHELASTIC_ERROR_FILE", error_file);
  // Several torchruns on a job's only host stay apart, as they would if they were started by hand,
  // unless each has its own devices and is not told to stand alone.
  if (!placement.one_task_a_node() && placement.num_nodes() == 1 &&
      (!RanksAskForDevices(context.job.shape()) || SaysStandalone(context))) {
    return;
  }
  // Without these a nested torchrun trains a separate copy in each task. To it, a task is a node.
  set("PET_NNODES", placement.world_size());
  set("PET_NODE_RANK", context.assignment.rank());
  set("PET_MASTER_ADDR", placement.master_host());
  set("PET_MASTER_PORT", placement.master_port());
}

void AddJax(const TaskContext& context, Variables& variables) {
  const auto set = std::bind_front(SetVariable, std::ref(variables));
  const v1::Placement& placement = context.placement();
  const std::string coordinator = JoinHostPort(placement.master_host(), placement.master_port());
  set("JAX_COORDINATOR_ADDRESS", coordinator);
  if (UsesFramework(context.plan, "jax")) {
    // JAX has no variables of its own for these, but takes Open MPI's when it sees the first.
    const char* scheme = absl::StartsWith(coordinator, "[") ? "tcp6://" : "tcp://";
    set("OMPI_MCA_orte_hnp_uri", absl::StrCat("0.0;", scheme, coordinator));
    set("OMPI_COMM_WORLD_SIZE", placement.world_size());
    set("OMPI_COMM_WORLD_RANK", context.assignment.rank());
    set("OMPI_COMM_WORLD_LOCAL_RANK", context.assignment.local_rank());
  }

  // Otherwise JAX uses the one GPU that has the number of its local rank.
  int gpus = placement.local_world_size() == 1 ? context.host.gpu_count : 0;
  if (!context.assignment.device_type().empty()) gpus = context.assignment.devices_size();
  if (gpus == 0 || context.host.inherited.contains("JAX_LOCAL_DEVICE_IDS")) return;
  std::string& ids = variables["JAX_LOCAL_DEVICE_IDS"] = "0";
  for (int id = 1; id < gpus; ++id) absl::StrAppend(&ids, ",", id);
}

// TensorFlow refuses a cluster with any other job in it.
bool IsTensorFlowJob(absl::string_view role) {
  return role == "chief" || role == "worker" || role == "ps";
}

std::string TfConfig(const TaskContext& context) {
  const v1::TaskId& task = context.task();
  std::vector<std::string> jobs;
  for (const v1::ClusterSpec::Entry& entry : context.wanted.spec().roles()) {
    if (entry.addresses().empty()) continue;
    if (!IsTensorFlowJob(entry.role()) && entry.role() != task.role()) continue;
    jobs.push_back(absl::StrCat("\"", entry.role(), "\":[",
                                absl::StrJoin(entry.addresses(), ",",
                                              [](std::string* list, const std::string& address) {
                                                *list += JsonString(address);
                                              }),
                                "]"));
  }
  std::string json =
      absl::StrCat(R"({"cluster":{)", absl::StrJoin(jobs, ","), R"(},"task":{"type":")",
                   task.role(), R"(","index":)", task.index(), "}");
  if (!context.plan.rpc_layer().empty()) {
    absl::StrAppend(&json, R"(,"rpc_layer":)", JsonString(context.plan.rpc_layer()));
  }
  return json + "}";
}

// Returns false, and adds nothing, if the job is too large for a variable.
bool AddTensorFlow(const TaskContext& context, Variables& variables) {
  const std::string& role = context.task().role();
  Variables added;
  const auto set = std::bind_front(SetVariable, std::ref(added));
  if (IsTensorFlowJob(role) || role == "evaluator") set("TF_CONFIG", TfConfig(context));
  if (FindRole(context.job.shape(), "ps") >= 0) {
    set("TFMESOS_PS_HOSTS", JoinedHosts(context.wanted.spec(), "ps").value_or(""));
    set("TFMESOS_WORKER_HOSTS", JoinedHosts(context.wanted.spec(), "worker").value_or(""));
    set("TFMESOS_JOB_NAME", role);
    set("TFMESOS_TASK_INDEX", context.task().index());
    set("TFMESOS_DISTRIBUTED", 1);
  }
  const bool has_every_role =
      context.wanted.spec().roles_size() == context.job.shape().roles_size();
  for (const auto& [name, value] : added) {
    // The limit counts the `=` and a final NUL.
    const bool fits = std::ssize(name) + std::ssize(value) + 2 <= kMaxVariableBytes;
    if (!fits || !has_every_role) return false;
  }
  variables.merge(added);
  return true;
}

// Adds the variables that yield to an inherited value.
void AddDefaults(const TaskContext& context, Variables& variables) {
  const auto offer = [&](const char* name, const absl::AlphaNum& value) {
    if (!context.host.inherited.contains(name)) variables[name] = std::string(value.Piece());
  };
  offer("PYTHONUNBUFFERED", 1);
  offer("PYTHONFAULTHANDLER", 1);
  if (!context.host.interface.empty()) offer("GLOO_SOCKET_IFNAME", context.host.interface);
  // NCCL's own choice is left alone unless the user has made one. Without "=" it is a prefix.
  if (!context.plan.iface().empty() && !context.host.interface.empty()) {
    offer("NCCL_SOCKET_IFNAME", "=" + context.host.interface);
  }
  const int own_tasks = std::max(context.placement().assignments_size(), 1);
  const int tasks = std::max(own_tasks, context.placement().local_world_size());
  // Libraries count the CPUs in their affinity mask, and know nothing of a quota.
  const int quota = context.host.cpu_quota.value_or(context.host.cpu_count);
  const bool throttled = quota < context.host.cpu_count;
  const int share = std::max(1, std::min(quota, context.host.cpu_count) / tasks);
  if (const int cpus = context.assignment.cpus_size(); cpus > 0) {
    for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
      offer(name, throttled ? std::min(cpus, share) : cpus);
    }
  } else if (tasks > 1 || throttled) {
    offer("OMP_NUM_THREADS", share);
  }
}

// Returns the first string, still escaped, under the key "message". torch nests an object
// under the same key around it.
absl::string_view FindMessage(absl::string_view json) {
  constexpr absl::string_view kKey = "\"message\":";
  for (size_t at = json.find(kKey); at != absl::string_view::npos; at = json.find(kKey, at + 1)) {
    absl::string_view value = absl::StripLeadingAsciiWhitespace(json.substr(at + kKey.size()));
    if (!absl::ConsumePrefix(&value, "\"")) continue;
    size_t end = 0;
    while (end < value.size() && value[end] != '"') end += value[end] == '\\' ? 2 : 1;
    return value.substr(0, end);
  }
  return json;
}

}  // namespace

bool NeedsAllAddresses(const AgentPlan& plan) { return UsesFramework(plan, "tf"); }

bool NeedsGpuCount(const AgentPlan& plan) { return UsesFramework(plan, "jax"); }

NodePlace NodePlaceOf(const TaskContext& context) {
  const v1::Placement& placement = context.placement();
  if (context.assignment.has_rank() && RanksAskForDevices(context.job.shape())) {
    return {.local_rank = 0,
            .local_size = 1,
            .node_rank = context.assignment.rank(),
            .num_nodes = placement.world_size()};
  }
  return {.local_rank = context.assignment.local_rank(),
          .local_size = placement.local_world_size(),
          .node_rank = placement.node_rank(),
          .num_nodes = placement.num_nodes()};
}

std::string AddFrameworkVariables(const TaskContext& context, const std::string& error_file,
                                  Variables& variables) {
  AddDefaults(context, variables);
  const bool ranked = context.assignment.has_rank();
  if (ranked && UsesFramework(context.plan, "torch")) AddTorch(context, error_file, variables);
  // JAX finds a place in a launcher's variables by itself, but not the reserved port or its GPUs.
  const bool jax =
      UsesFramework(context.plan, "jax") || HasLauncherVariables(context.host.inherited);
  if (ranked && jax) AddJax(context, variables);
  const bool too_large = UsesFramework(context.plan, "tf") && !AddTensorFlow(context, variables);
  if (!too_large || !ranked || context.assignment.rank() != 0) return "";
  return "this job runs without TF_CONFIG, since its addresses exceed the 128 KiB of a variable; "
         "read them with 'muster spec', or choose --framework torch";
}

std::optional<std::string> GpuMask(const AgentPlan& plan, const Variables& inherited) {
  std::optional<std::string> outer;
  if (inherited.contains(kGpuMaskVariable)) outer = inherited.at(kGpuMaskVariable);
  std::set<std::optional<std::string>> masks;
  for (const Program& program : plan.programs()) {
    std::optional<std::string> mask = outer;
    for (const Variable& variable : program.env()) {
      if (variable.name() == kGpuMaskVariable) mask = variable.value();
    }
    masks.insert(mask);
  }
  return masks.size() == 1 ? *masks.begin() : outer;
}

void AddDeviceMask(const TaskContext& context, Variables& variables) {
  const v1::Assignment& assignment = context.assignment;
  if (!assignment.device_type().empty()) {
    variables[kGpuMaskVariable] = absl::StrJoin(assignment.devices(), ",");
  }
  // This makes CUDA number the GPUs as nvidia-smi does.
  if (!assignment.devices().empty()) variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";

  const auto& replacements = context.host.gpu_mask_entries;
  const Variables& source =
      variables.contains(kGpuMaskVariable) ? variables : context.host.inherited;
  if (replacements.empty() || !source.contains(kGpuMaskVariable)) return;
  std::vector<std::string> entries = absl::StrSplit(source.at(kGpuMaskVariable), ',');
  for (std::string& entry : entries) {
    absl::StripAsciiWhitespace(&entry);
    if (replacements.contains(entry)) entry = replacements.at(entry);
  }
  variables[kGpuMaskVariable] = absl::StrJoin(entries, ",");
}

std::string ErrorFileMessage(absl::string_view json) {
  const absl::string_view escaped = FindMessage(json);
  std::string message;
  // The escapes that Python writes are all C's too.
  if (!absl::CUnescape(escaped, &message)) message = std::string(escaped);
  message.resize(std::min<size_t>(message.size(), kMaxTailBytes));
  while (Printable(message).size() > kMaxTailBytes) message.resize(message.size() * 3 / 4);
  return Printable(message);
}

std::string GpuAdvice(const TaskContext& context) {
  if (context.assignment.devices().empty() || context.placement().local_world_size() < 2) return "";
  return "with --gpus a task sees only its own GPUs, numbered from 0; let the script pick one by "
         "LOCAL_RANK and leave Lightning's `devices` unset, or use --per-host gpu in place of "
         "--gpus";
}

bool TellsOfMissingGpu(absl::string_view errors) {
  // The first is CUDA's message, and the second Lightning's.
  return absl::StrContains(errors, "invalid device ordinal") ||
         absl::StrContains(errors, "But your machine only has");
}

bool IsPlacementVariable(absl::string_view name, const AgentPlan& plan) {
  static constexpr auto kNames = std::to_array<absl::string_view>({"MASTER_ADDR",
                                                                   "MASTER_PORT",
                                                                   "RANK",
                                                                   "WORLD_SIZE",
                                                                   "LOCAL_RANK",
                                                                   "LOCAL_WORLD_SIZE",
                                                                   "GROUP_RANK",
                                                                   "GROUP_WORLD_SIZE",
                                                                   "ROLE_NAME",
                                                                   "ROLE_RANK",
                                                                   "ROLE_WORLD_SIZE",
                                                                   "TORCHELASTIC_RUN_ID",
                                                                   "TORCHELASTIC_RESTART_COUNT",
                                                                   "TORCHELASTIC_MAX_RESTARTS",
                                                                   "TORCHELASTIC_ERROR_FILE",
                                                                   "TORCHELASTIC_USE_AGENT_STORE",
                                                                   "MUSTER_LOCAL_RANK",
                                                                   "PL_TRAINER_NUM_NODES",
                                                                   "LT_NUM_NODES",
                                                                   "PET_NNODES",
                                                                   "PET_NODE_RANK",
                                                                   "PET_MASTER_ADDR",
                                                                   "PET_MASTER_PORT",
                                                                   "TF_CONFIG",
                                                                   "JAX_COORDINATOR_ADDRESS",
                                                                   "PMI_PORT",
                                                                   "PMI_ID"});
  // A real mpirun's variables stay, unless Muster speaks in its name.
  const bool mpi = name == "OMPI_MCA_orte_hnp_uri" || absl::StartsWith(name, "OMPI_COMM_WORLD_");
  return std::ranges::find(kNames, name) != kNames.end() || absl::StartsWith(name, "TFMESOS_") ||
         (mpi && UsesFramework(plan, "jax"));
}

}  // namespace muster
