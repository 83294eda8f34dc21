// What the user said, in flags or a job file, before any default is applied.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "deploy/plan/frameworks.h"
#include "deploy/plan/host_list.h"
#include "deploy/plan/plan.h"
#include "deploy/plan/values.h"
#include "proto/tasks.h"

namespace muster {

// A command has either words or a line for the shell.
struct TaskCommand {
  std::vector<std::string> argv;
  std::string shell;
};

// What can be said for the whole job, and again for a role.
struct TaskSettings {
  std::optional<TaskCommand> command;
  std::vector<std::string> init;
  std::optional<std::string> finalizer;
  std::vector<Variable> env;
  std::optional<std::string> cwd;

  std::optional<int> gpus;
  std::optional<std::vector<std::string>> devices;
  std::optional<std::vector<std::string>> shared_devices;
  std::optional<int> cpus;
  std::optional<int64_t> memory;
  std::optional<v1::Role::Strategy> placement;
};

struct RoleSettings {
  std::string name;
  std::optional<Bounds> count;
  std::optional<v1::Role::Kind> kind;
  bool ranked = false;
  double linger_s = 0;
  HostList hosts;
  TaskSettings task;
  // Whether the source that is being read, the file or the flags, has declared the role already.
  bool declared = false;
};

struct JobSettings {
  std::string name;
  // What the job file held, if there is one.
  std::optional<std::string> file_text;
  std::vector<RoleSettings> roles;
  TaskSettings task;
  // The part of `task` that came from flags, and so overrides a role's own.
  TaskSettings flags;

  int per_host = 0;
  bool per_gpu = false;
  std::optional<Bounds> nodes;

  std::optional<int> max_restarts;
  // An empty role means rank 0.
  std::optional<v1::TaskId> stdin_task = v1::TaskId();
  std::vector<std::string> frameworks{std::begin(kDefaultFrameworks), std::end(kDefaultFrameworks)};
  // The settings that pass unchanged into a plan, those of its policy included.
  AgentPlan agent;

  // Only `run` uses these.
  std::vector<std::string> hosts;
  std::vector<std::string> hostfiles;
  std::vector<std::string> exclude;
  // What `hosts` and `exclude` expand to.
  HostListSize named_hosts;
  int spares = 0;
  LaunchSettings launch;

  // Only `join` uses these. `claims` are the tasks that --task names.
  TaskRanges claims;
  std::optional<int> node_rank;
  std::optional<std::string> run_id;
};

}  // namespace muster
