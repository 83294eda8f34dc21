#include "deploy/plan/run_plan.h"

#include <filesystem>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/address.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/roles.h"
#include "deploy/plan/scheduler.h"
#include "deploy/plan/slots.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

bool IsLauncherHost(const Host& host, absl::string_view own) {
  if (!host.user.empty() || host.port != 0) return false;
  return IsLoopback(host.name) || host.name == own || host.name == own.substr(0, own.find('.'));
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

absl::Status ListHosts(const JobSettings& job, const LauncherEnv& environment, Plan& plan) {
  HostList list;
  RETURN_IF_ERROR(ReadHostSources(job, environment, list));
  if (list.empty()) {
    // Slurm's count of tasks applies only if the job has none of its own.
    const bool sized = absl::c_all_of(plan.shape().roles(), [](auto& r) { return r.count() > 0; });
    RETURN_IF_ERROR(AddSlurmAllocation(environment, /*with_slots=*/!sized, list));
    plan.launch.use_srun = !list.empty() && plan.launch.ssh_command.empty();
  }
  if (list.empty() && !list.Add(environment.hostname).ok()) RETURN_IF_ERROR(list.Add("localhost"));
  for (const std::string& text : job.exclude) RETURN_IF_ERROR(list.Exclude(text));
  for (const Host& host : list.Hosts()) {
    PlannedHost& planned = plan.hosts.emplace_back(PlannedHost{host});
    planned.local = !plan.launch.use_srun && IsLauncherHost(host, environment.hostname);
  }
  if (plan.hosts.empty()) return InvalidArgument("every host is excluded; add one with -H");
  return absl::OkStatus();
}

// Muster adds no options to an --ssh-command that has {host}, so such a command must place the
// hosts' users and ports itself.
absl::Status CheckSshPlaceholders(const Plan& plan) {
  const std::string& line = plan.launch.ssh_command;
  if (!absl::StrContains(line, "{host}")) return absl::OkStatus();
  for (const PlannedHost& host : plan.hosts) {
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
  for (int i = 0; i < std::ssize(job.roles) && !job.exclude.empty(); ++i) {
    HostList hosts = job.roles[i].hosts;
    if (hosts.empty()) continue;
    for (const std::string& text : job.exclude) RETURN_IF_ERROR(hosts.Exclude(text));
    v1::Role& role = *shape.mutable_roles(i);
    role.clear_hosts();
    for (const Host& host : hosts.Hosts()) role.add_hosts(host.name);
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
  if (job.nodes && shape.max_nodes() < active && any_host_will_do) {
    plan.hosts.erase(plan.hosts.begin() + shape.max_nodes(), spares);
  }
  return absl::OkStatus();
}

absl::Status SetNodeCount(const JobSettings& job, Plan& plan) {
  v1::Shape& shape = *plan.common.mutable_shape();
  const int active = static_cast<int>(
      absl::c_count_if(plan.hosts, [](const PlannedHost& host) { return !host.spare; }));
  if (active < shape.min_nodes()) {
    return InvalidArgument("the job has too few tasks for ", Plural(shape.min_nodes(), "node"),
                           "; lower --nodes or raise -n");
  }
  // Without a limit, placement would spread over the spares, or fill them.
  if (job.spares > 0 && !job.nodes) {
    shape.set_min_nodes(active);
    shape.set_max_nodes(active);
  }
  return absl::OkStatus();
}

// Returns the word of a command that says most about it: its script, module or program.
std::string MainWord(const std::vector<std::string>& command) {
  const std::string program = std::filesystem::path(command.front()).filename();
  const bool interprets = absl::StartsWith(program, "python") || program == "sh" ||
                          program == "bash" || absl::c_linear_search(kFrameworkLaunchers, program);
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

absl::StatusOr<Plan> PlanRun(const JobSettings& job, const LauncherEnv& environment,
                             bool needs_command) {
  Plan plan = {.name = job.name, .launch = job.launch};
  ASSIGN_OR_RETURN(plan.common, MakeCommonPlan(job, environment,
                                               needs_command && !job.agent.policy().dry_run()));
  v1::Shape& shape = *plan.common.mutable_shape();
  RETURN_IF_ERROR(ListHosts(job, environment, plan));
  RETURN_IF_ERROR(CheckSshPlaceholders(plan));
  RETURN_IF_ERROR(ExcludeFromRoles(job, shape));
  RETURN_IF_ERROR(CheckRoleHosts(plan));
  RETURN_IF_ERROR(SelectHosts(job, plan));
  RETURN_IF_ERROR(LayOutSlots(job, shape, plan.hosts));
  RETURN_IF_ERROR(SetNodeCount(job, plan));
  if (plan.launch.detach) plan.common.mutable_policy()->clear_stdin_task();
  RETURN_IF_ERROR(CheckCommonPlan(plan.common));

  for (Program& program : *plan.common.mutable_programs()) {
    if (program.cwd().empty()) program.set_cwd(environment.cwd);
  }
  if (!plan.HasRemoteHosts()) return plan;
  for (Variable& variable : environment.Portable()) {
    *plan.common.add_inherited_env() = std::move(variable);
  }
  return plan;
}

std::string DefaultJobName(const std::string& job_file, const std::vector<std::string>& command) {
  std::string name = std::filesystem::path(job_file).stem();
  if (job_file.empty() && !command.empty()) name = MainWord(command);
  name = name.substr(0, 64);
  absl::c_replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '_'; }, '-');
  name.erase(0, name.find_first_not_of("-."));
  return name.empty() ? "job" : name;
}

}  // namespace muster
