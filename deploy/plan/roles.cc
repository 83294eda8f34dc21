#include "deploy/plan/roles.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/units.h"
#include "deploy/plan/frameworks.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

// Every agent is sent the programs of all roles.
constexpr int64_t kMostProgramBytes = 32 * kMiB;

Bounds CountOf(const RoleSettings& role) {
  if (role.count) return *role.count;
  const bool single = DefaultsOfRole(role.name).single ||
                      (KindOf(role) != v1::Role::WORKER && role.name != "worker");
  return single ? Bounds{1, 1} : Bounds{};
}

// A role's own setting beats the job file's, and a flag beats both. What is said
// for the whole job reaches only the roles that it can be meant for.
TaskSettings SettingsOf(const JobSettings& job, const RoleSettings& role) {
  TaskSettings task = role.task;
  const auto inherit = [&](auto TaskSettings::*field, bool meant) {
    if (meant && (job.flags.*field || !(task.*field))) task.*field = job.task.*field;
  };
  const bool sidecar = KindOf(role) == v1::Role::SIDECAR;
  const bool uses_devices = !sidecar && DefaultsOfRole(role.name).uses_devices;
  inherit(&TaskSettings::command, KindOf(role) == v1::Role::WORKER || !task.command);
  inherit(&TaskSettings::finalizer, true);
  inherit(&TaskSettings::cwd, true);
  inherit(&TaskSettings::gpus, uses_devices);
  inherit(&TaskSettings::devices, uses_devices);
  inherit(&TaskSettings::shared_devices, uses_devices);
  inherit(&TaskSettings::cpus, !sidecar);
  inherit(&TaskSettings::memory, !sidecar);
  inherit(&TaskSettings::placement, true);
  task.init.insert(task.init.begin(), job.task.init.begin(), job.task.init.end());
  task.env.insert(task.env.begin(), job.task.env.begin(), job.task.env.end());
  task.env.insert(task.env.end(), job.flags.env.begin(), job.flags.env.end());
  return task;
}

absl::StatusOr<v1::Resources> MakeResources(const TaskSettings& task) {
  const std::vector<std::string> types = task.devices.value_or(std::vector<std::string>());
  const std::vector<std::string> shared = task.shared_devices.value_or(std::vector<std::string>());
  v1::Resources wants;
  wants.set_cpus(task.cpus.value_or(0));
  wants.set_memory(task.memory.value_or(0));
  wants.set_devices(task.gpus.value_or(types.empty() && shared.empty() ? 0 : 1));
  if (wants.devices() == 0) return wants;
  wants.mutable_device_types()->Add(types.begin(), types.end());
  for (const std::string& type : shared) {
    if (type != "cpu" && !(types.empty() ? type == "gpu" : absl::c_linear_search(types, type))) {
      return InvalidArgument("--shared-devices has ", type,
                             ", but --devices does not; add it there");
    }
    wants.add_shared_types(type);
  }
  return wants;
}

absl::StatusOr<v1::Role> MakeRole(const RoleSettings& settings, const TaskSettings& task) {
  v1::Role role;
  role.set_name(settings.name);
  role.set_kind(KindOf(settings));
  const Bounds count = CountOf(settings);
  role.set_count(count.most);
  if (count.least != count.most) role.set_min_count(count.least);
  if (role.kind() == v1::Role::SIDECAR && count.most == 0) {
    return InvalidArgument(
        "a sidecar cannot fill every slot; give it a count like 1, or a range like 1-4");
  }
  if (settings.linger_s > 0 && role.kind() != v1::Role::SIDECAR) {
    return InvalidArgument("only a sidecar can linger; add kind: sidecar");
  }
  role.set_ranked(settings.ranked && role.kind() != v1::Role::WORKER);
  role.set_linger_s(settings.linger_s);
  role.set_strategy(task.placement.value_or(v1::Role::PACK));
  for (const Host& host : settings.hosts.Hosts()) role.add_hosts(host.name);
  ASSIGN_OR_RETURN(*role.mutable_resources(), MakeResources(task));
  if (!HasResources(role)) role.clear_resources();
  return role;
}

Program MakeProgram(const std::string& role, const TaskSettings& task,
                    const LauncherEnv& environment) {
  Program program;
  program.set_role(role);
  if (task.command) {
    program.mutable_argv()->Add(task.command->argv.begin(), task.command->argv.end());
    program.set_shell_command(task.command->shell);
  }
  for (const std::string& command : task.init) {
    if (!command.empty()) program.add_init(command);
  }
  program.set_finalizer(task.finalizer.value_or(""));
  if (task.cwd) program.set_cwd(ResolvePath(*task.cwd, environment));
  absl::flat_hash_map<std::string, Variable*> by_name;
  for (const Variable& variable : task.env) {
    Variable*& entry = by_name[variable.name()];
    if (entry == nullptr) entry = program.add_env();
    *entry = variable;
  }
  return program;
}

void SetJobWideFields(const JobSettings& job, AgentPlan& plan) {
  plan.mutable_frameworks()->Add(job.frameworks.begin(), job.frameworks.end());
  if (plan.reconnect_window_s() == 0) plan.set_reconnect_window_s(300);
  const Bounds nodes = job.nodes.value_or(Bounds{});
  plan.mutable_shape()->set_min_nodes(nodes.least);
  plan.mutable_shape()->set_max_nodes(nodes.most);
  v1::Policy& policy = *plan.mutable_policy();
  // Going on without a lost host is a restart, so by default each host that may be lost adds one.
  policy.set_max_restarts(job.max_restarts.value_or(job.spares + nodes.most - nodes.least));
  if (job.stdin_task) *policy.mutable_stdin_task() = *job.stdin_task;
}

}  // namespace

v1::Role::Kind KindOf(const RoleSettings& role) {
  return role.kind.value_or(DefaultsOfRole(role.name).kind);
}

absl::Status DropEmptyRoles(JobSettings& job) {
  const auto empty = [](const RoleSettings& role) { return role.count && role.count->least == 0; };
  for (const RoleSettings& role : job.roles) {
    if (empty(role)) job.agent.add_empty_roles(role.name);
  }
  if (std::erase_if(job.roles, empty) == 0 || !job.roles.empty()) return absl::OkStatus();
  return InvalidArgument("with a count of 0 the job has no task; write -n 4, or -n 1+ to fill ",
                         "every slot");
}

absl::StatusOr<AgentPlan> MakeCommonPlan(const JobSettings& job, const LauncherEnv& environment,
                                         bool needs_command) {
  AgentPlan plan = job.agent;
  SetJobWideFields(job, plan);
  // A dry run needs no command, but where some roles have one, it checks that all do.
  needs_command |= job.agent.policy().dry_run() && absl::c_any_of(job.roles, [](auto& role) {
                     return role.task.command.has_value();
                   });
  int64_t program_bytes = 0;
  const std::vector<RoleSettings> only_workers = {{.name = "worker"}};
  for (const RoleSettings& settings : job.roles.empty() ? only_workers : job.roles) {
    const TaskSettings task = SettingsOf(job, settings);
    if (!task.command && needs_command) {
      if (job.roles.size() <= 1) {
        return InvalidArgument("no command to run; put it after the options, as in ",
                               "-n 4 -- python train.py, or in a job file");
      }
      return InvalidArgument("role ", settings.name, " has no command; give it one in the job ",
                             "file, or put one for every role after the options");
    }
    absl::StatusOr<v1::Role> role = MakeRole(settings, task);
    if (!role.ok()) return Annotate(role.status(), "role " + settings.name);
    *plan.mutable_shape()->add_roles() = *std::move(role);
    *plan.add_programs() = MakeProgram(settings.name, task, environment);
    program_bytes += static_cast<int64_t>(plan.programs().rbegin()->SpaceUsedLong());
    if (program_bytes > kMostProgramBytes) {
      return absl::OutOfRangeError(absl::StrCat(
          "the commands and variables are too large; the limit is ", HumanBytes(kMostProgramBytes),
          ", and the job's own settings count once for each role"));
    }
  }
  RETURN_IF_ERROR(CheckShape(plan.shape()));
  return plan;
}

void SpreadByDefault(const JobSettings& job, v1::Shape& shape) {
  for (int i = 0; i < shape.roles_size(); ++i) {
    if (job.task.placement || (!job.roles.empty() && job.roles[i].task.placement)) continue;
    shape.mutable_roles(i)->set_strategy(v1::Role::SPREAD);
  }
}

absl::Status CheckCommonPlan(const AgentPlan& plan) {
  RETURN_IF_ERROR(CheckShape(plan.shape()));
  RETURN_IF_ERROR(CheckPolicy(plan.policy()));
  const v1::TaskId& reader = plan.policy().stdin_task();
  if (reader.role().empty()) return absl::OkStatus();
  return Annotate(CheckTaskExists(reader, plan.shape()), "--stdin");
}

absl::Status CheckTaskExists(const v1::TaskId& task, const v1::Shape& shape) {
  const int role = FindRole(shape, task.role());
  const int count = role < 0 ? 0 : shape.roles(role).count();
  if (role >= 0 && (count == 0 || task.index() < count)) return absl::OkStatus();
  return InvalidArgument("the job has no task ", TaskName(task), "; it has ", DescribeShape(shape));
}

bool HasResources(const v1::Role& role) {
  const v1::Resources& wants = role.resources();
  return wants.devices() > 0 || wants.cpus() > 0 || wants.memory() > 0;
}

bool NeedsExtraSlots(const JobSettings& job, const v1::Role& role) {
  return role.kind() == v1::Role::SIDECAR ||
         (job.per_gpu && !IsRanked(role) && role.count() > 0 && !HasResources(role));
}

std::string ResolvePath(const std::string& path, const LauncherEnv& environment) {
  const absl::string_view home = environment.Get("HOME");
  if ((path == "~" || absl::StartsWith(path, "~/")) && !home.empty()) {
    return absl::StrCat(home, path.substr(1));
  }
  if (path == ".") return environment.cwd;
  if (absl::StartsWith(path, "/") || environment.cwd.empty()) return path;
  return absl::StrCat(absl::StripSuffix(environment.cwd, "/"), "/", absl::StripPrefix(path, "./"));
}

}  // namespace muster
