#include "deploy/plan/run_plan.h"

#include <filesystem>
#include <functional>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/address.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/allocation.h"
#include "deploy/plan/command_words.h"
#include "deploy/plan/roles.h"
#include "deploy/plan/slots.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "proto/shape.h"

namespace muster {
namespace {

bool IsLauncherHost(const Host& host, absl::string_view own) {
  if (!host.user.empty() || host.port != 0 || !host.gateways.empty()) return false;
  return IsLoopback(absl::AsciiStrToLower(host.name)) || absl::EqualsIgnoreCase(host.name, own) ||
         absl::EqualsIgnoreCase(host.name, own.substr(0, own.find('.')));
}

absl::Status ReadHostSources(const JobSettings& job, const LauncherEnv& environment,
                             HostList& list) {
  if (!job.hosts.empty() && !job.hostfiles.empty()) {
    return InvalidArgument("both -H and --hostfile name hosts; give one of them");
  }
  for (const std::string& text : job.hosts) RETURN_IF_ERROR(list.Add(text));
  for (const std::string& path : job.hostfiles) {
    const absl::StatusOr<std::string> text =
        ReadFile(path[0] == '~' ? ResolvePath(path, environment) : path, 64 * kMiB);
    if (!text.ok()) return InvalidArgument("--hostfile: ", Printable(text.status().message()));
    RETURN_IF_ERROR(list.AddFile(*text, Printable(path)));
  }
  return absl::OkStatus();
}

// Whether the job's tasks are the scheduler's: it has one role, and no count of its own.
bool TakesSchedulersTasks(const JobSettings& job) {
  const bool has_count = !job.roles.empty() && job.roles.front().count;
  return job.roles.size() <= 1 && !has_count && job.per_host == 0 && !job.per_gpu;
}

bool ChoosesDevices(const TaskSettings& task) {
  return task.gpus || task.devices || task.shared_devices;
}

// Gives the tasks the GPUs that srun would bind them to, unless the job makes its own choice.
// Returns whether it did.
bool BindGpusAsSrunWould(const Allocation& allocation, const LauncherEnv& environment,
                         JobSettings& job, Plan& plan) {
  if (!TakesSchedulersTasks(job) || ChoosesDevices(job.task) ||
      (!job.roles.empty() && ChoosesDevices(job.roles.front().task))) {
    return false;
  }
  const std::optional<GpuBinding>& binding = allocation.gpu_binding;
  if (binding == GpuBinding()) return false;
  const bool other_maker = environment.Get("CUDA_VISIBLE_DEVICES").empty() &&
                           !(environment.Get("ROCR_VISIBLE_DEVICES").empty() &&
                             environment.Get("ZE_AFFINITY_MASK").empty());
  if (!binding || other_maker) {
    plan.warnings.push_back(absl::StrCat(
        other_maker ? "Muster can assign only NVIDIA GPUs to tasks"
                    : "the Slurm job's components ask for different numbers of GPUs per task",
        ", so each task sees all the job's GPUs on its node, and must pick its own by LOCAL_RANK"));
    return false;
  }
  job.task.gpus = binding->gpus_per_task;
  if (binding->shared) job.task.shared_devices = {"gpu"};
  return true;
}

// Puts the hosts in the plan. Without a list of the user's own they are the allocation's.
absl::Status ListHosts(const JobSettings& job, const LauncherEnv& environment,
                       const Allocation& allocation, Plan& plan) {
  HostList list;
  RETURN_IF_ERROR(ReadHostSources(job, environment, list));
  // The scheduler's count of tasks applies only if the job has none of its own.
  const bool sized = absl::c_all_of(plan.shape().roles(), [](auto& r) { return r.count() > 0; });
  for (Host host : allocation.hosts) {
    // --per-host would only fill in the missing counts, and it is to replace them all.
    if (sized || job.per_host > 0 || job.per_gpu) host.slots = 0;
    list.AddHost(std::move(host));
  }
  plan.launch.use_srun = !allocation.slurm_nodes.empty() && plan.launch.ssh_command.empty();
  if (list.empty() && !list.Add(environment.hostname).ok()) RETURN_IF_ERROR(list.Add("localhost"));
  for (const std::string& text : job.exclude) RETURN_IF_ERROR(list.Exclude(text));
  for (const Host& host : list.Hosts()) {
    PlannedHost& planned = plan.hosts.emplace_back(PlannedHost{host});
    planned.local = !plan.launch.use_srun && IsLauncherHost(host, environment.hostname);
    const auto node = allocation.slurm_nodes.find(host.name);
    if (node != allocation.slurm_nodes.end()) planned.slurm = node->second;
  }
  // A heterogeneous job may have nodes without GPUs, where a job of one role then has no task.
  const auto has_gpus = [](const PlannedHost& host) { return host.slurm.gpus > 0; };
  if (job.per_gpu && job.roles.size() <= 1 && absl::c_any_of(plan.hosts, has_gpus)) {
    std::erase_if(plan.hosts, std::not_fn(has_gpus));
  }
  if (plan.hosts.empty())
    return InvalidArgument("every host is excluded; shorten --exclude, or add a host with -H");
  return absl::OkStatus();
}

// Makes the one role as large as the slots. A GPU that is not free is then an error, where a role
// that fills the slots would run with fewer tasks.
void RequireEverySlot(Plan& plan) {
  int tasks = 0;
  for (PlannedHost& host : plan.hosts) {
    host.slots = std::max(host.slots, 1);
    if (!host.spare) tasks += host.slots;
  }
  plan.common.mutable_shape()->mutable_roles(0)->set_count(tasks);
}

// Slurm gives a job that asks only for nodes and GPUs one CPU on each node, unless it hands out
// whole nodes.
void WarnOfTooFewCpus(Plan& plan) {
  for (const PlannedHost& host : plan.hosts) {
    const int tasks = host.slot_per_gpu ? host.slurm.gpus : host.slots;
    if (host.trim_slots || host.slurm.cpus == 0 || host.slurm.cpus >= tasks) continue;
    plan.warnings.push_back(absl::StrCat(
        "the Slurm job has ", Plural(host.slurm.cpus, "CPU"), " on ", host.name, " for ", tasks,
        " tasks; ask for more with --cpus-per-gpu, --cpus-per-task or --exclusive"));
    return;
  }
}

// Muster adds no options to an --ssh-command that has {host}, so such a command must place the
// hosts' users and ports itself.
absl::Status CheckSshPlaceholders(const Plan& plan) {
  const std::string& line = plan.launch.ssh_command;
  if (!absl::StrContains(line, "{host}")) return absl::OkStatus();
  for (const PlannedHost& host : plan.hosts) {
    if (!host.gateways.empty()) {
      return InvalidArgument("--ssh-command has {host}, so it must itself reach ", host.name,
                             " through ", host.gateways, "; leave the gateway out of the entry");
    }
    for (const auto& [name, given] :
         {std::pair("{user}", !host.user.empty()), std::pair("{port}", host.port != 0)}) {
      if (!given || absl::StrContains(line, name)) continue;
      return InvalidArgument("--ssh-command has {host} but no ", name, ", which the entry for ",
                             host.name, " gives; add ", name, ", or change the entry");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRoleHosts(const Plan& plan) {
  absl::flat_hash_set<absl::string_view> names;
  for (const PlannedHost& host : plan.hosts) names.insert(host.name);
  for (const v1::Role& role : plan.shape().roles()) {
    for (const std::string& name : role.hosts()) {
      if (names.contains(name)) continue;
      return InvalidArgument("role ", role.name(), ": ", name, " is not among the job's hosts; ",
                             "add it to them, spelled the same way");
    }
  }
  return absl::OkStatus();
}

// --exclude reaches the roles too, so that a job file need not change for it.
absl::Status ExcludeFromRoles(const JobSettings& job, v1::Shape& shape) {
  HostList list;
  for (const std::string& text : job.exclude) RETURN_IF_ERROR(list.Exclude(text));
  const absl::flat_hash_set<absl::string_view> excluded(list.excluded().begin(),
                                                        list.excluded().end());
  for (int i = 0; i < std::ssize(job.roles) && !excluded.empty(); ++i) {
    if (job.roles[i].hosts.empty()) continue;
    v1::Role& role = *shape.mutable_roles(i);
    role.clear_hosts();
    for (const Host& host : job.roles[i].hosts.Hosts()) {
      if (!excluded.contains(host.name)) role.add_hosts(host.name);
    }
    if (role.hosts().empty()) {
      return InvalidArgument("role ", role.name(), ": every one of its hosts is excluded");
    }
  }
  return absl::OkStatus();
}

// Marks the spares, and drops the hosts that --nodes has no use for.
absl::Status SelectHosts(const JobSettings& job, Plan& plan) {
  const v1::Shape& shape = plan.shape();
  const int64_t active = std::ssize(plan.hosts) - job.spares;
  if (active < std::max(shape.min_nodes(), 1)) {
    return InvalidArgument("the job needs ", Plural(std::max(shape.min_nodes(), 1), "host"),
                           job.spares > 0 ? " and " + Plural(job.spares, "spare") : "",
                           ", but has ", Plural(std::ssize(plan.hosts), "host"),
                           "; name more with -H or --hostfile");
  }
  const auto spares = plan.hosts.begin() + active;
  for (auto host = spares; host != plan.hosts.end(); ++host) host->spare = true;
  const bool any_host_will_do = absl::c_all_of(shape.roles(), [](const v1::Role& role) {
    return role.hosts().empty() && !HasResources(role);
  });
  const bool takes_free_hosts = job.per_gpu && WaitsForFree(plan.policy());
  if (job.nodes && shape.max_nodes() < active && any_host_will_do && !takes_free_hosts) {
    plan.hosts.erase(plan.hosts.begin() + shape.max_nodes(), spares);
  }
  return absl::OkStatus();
}

absl::Status SetNodeCount(const JobSettings& job, bool in_allocation, Plan& plan) {
  v1::Shape& shape = *plan.common.mutable_shape();
  const int active = static_cast<int>(
      absl::c_count_if(plan.hosts, [](const PlannedHost& host) { return !host.spare; }));
  if (active < shape.min_nodes()) {
    return InvalidArgument("the job has too few tasks for ", Plural(shape.min_nodes(), "node"),
                           "; lower --nodes or raise -n");
  }
  // Without a limit, placement would spread over the spares, or fill them.
  const bool has_spares = job.spares > 0;
  // A role that fills the slots would do with fewer, and so go on without a host that cannot start.
  const bool needs_every_host =
      (job.per_gpu || in_allocation) && active > 1 && absl::c_any_of(shape.roles(), [](auto& role) {
        return role.count() == 0 && role.min_count() == 0 && role.hosts().empty();
      });
  if ((has_spares || needs_every_host) && !job.nodes) {
    shape.set_min_nodes(active);
    shape.set_max_nodes(active);
  }
  return absl::OkStatus();
}

// Such a job would start at once, on GPUs that others may be using.
absl::Status CheckSomethingToWaitFor(const JobSettings& job, const Plan& plan) {
  const auto has_cpus = [](const v1::Role& role) { return role.resources().cpus() > 0; };
  if (plan.policy().wait_free_s() == 0 || job.per_gpu || WantsDevices(plan.shape()) ||
      absl::c_any_of(plan.shape().roles(), has_cpus)) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "--wait-free has nothing to wait for; say what the job needs with --gpus N, --cpus N or "
      "--per-host gpu");
}

// Returns the word of a command that says most about it: its script, module or program.
std::string MainWord(const std::vector<std::string>& whole) {
  const CommandWords command = WrappedCommand(whole);
  const std::optional<LauncherCommand> launcher = LauncherCommand::Parse(command);
  if (launcher && !launcher->program.empty()) return MainWord(launcher->program);
  const std::string program = std::filesystem::path(command.front()).filename();
  constexpr absl::string_view kRunAScript[] = {"sh",          "bash",   "apptainer",
                                               "singularity", "docker", "podman"};
  const bool interprets =
      absl::StartsWith(program, "python") || absl::c_linear_search(kRunAScript, program);
  const auto is_script = [](const std::filesystem::path& word) {
    return word.extension() == ".py" || word.extension() == ".sh";
  };
  for (size_t i = 1; interprets && i < command.size(); ++i) {
    if (command[i - 1] == "-m") return command[i];
    // What follows -c is a program's text, which may hold secrets.
    if (command[i].starts_with('-') && command[i].ends_with('c')) break;
    if (is_script(command[i])) return std::filesystem::path(command[i]).stem();
  }
  return is_script(program) ? std::filesystem::path(program).stem().string() : program;
}

}  // namespace

absl::StatusOr<Plan> PlanRun(JobSettings job, const LauncherEnv& environment, bool needs_command) {
  Plan plan = {.name = job.name, .launch = job.launch, .job_file_text = job.file_text};
  Allocation allocation;
  if (job.hosts.empty() && job.hostfiles.empty()) {
    ASSIGN_OR_RETURN(allocation, FindAllocation(environment));
  }
  const bool binds_gpus = BindGpusAsSrunWould(allocation, environment, job, plan);
  ASSIGN_OR_RETURN(plan.common, MakeCommonPlan(job, environment,
                                               needs_command && !job.agent.policy().dry_run()));
  v1::Shape& shape = *plan.common.mutable_shape();
  RETURN_IF_ERROR(ListHosts(job, environment, allocation, plan));
  RETURN_IF_ERROR(CheckSshPlaceholders(plan));
  RETURN_IF_ERROR(ExcludeFromRoles(job, shape));
  RETURN_IF_ERROR(CheckRoleHosts(plan));
  RETURN_IF_ERROR(SelectHosts(job, plan));
  if (binds_gpus && shape.min_nodes() == shape.max_nodes()) RequireEverySlot(plan);
  RETURN_IF_ERROR(LayOutSlots(job, shape, plan.hosts));
  WarnOfTooFewCpus(plan);
  RETURN_IF_ERROR(SetNodeCount(job, !allocation.hosts.empty(), plan));
  if (plan.launch.detach) plan.common.mutable_policy()->clear_stdin_task();
  RETURN_IF_ERROR(CheckCommonPlan(plan.common));
  RETURN_IF_ERROR(CheckSomethingToWaitFor(job, plan));

  for (Program& program : *plan.common.mutable_programs()) {
    if (program.cwd().empty()) program.set_cwd(environment.cwd);
  }
  if (!plan.HasRemoteHosts()) return plan;
  for (Variable& variable : environment.Portable()) {
    *plan.common.add_inherited_env() = std::move(variable);
  }
  // Slurm sets each node's mask itself.
  if (plan.launch.use_srun) return plan;
  for (std::string& warning : environment.DescribeDroppedMasks(plan.common)) {
    plan.warnings.push_back(std::move(warning));
  }
  return plan;
}

std::string DefaultJobName(const std::string& job_file, const std::vector<std::string>& command) {
  std::string name = std::filesystem::path(job_file).stem();
  if (job_file.empty() && !command.empty()) name = MainWord(command);
  name = name.substr(0, 64);
  absl::c_replace_if(
      name,
      [](char c) { return !absl::ascii_isalnum(c) && !absl::StrContains(kJobNamePunctuation, c); },
      '-');
  name.erase(0, name.find_first_not_of("-."));
  return name.empty() ? "job" : name;
}

}  // namespace muster
