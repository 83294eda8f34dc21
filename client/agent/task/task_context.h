// All that goes into one task's command and environment.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "client/agent/plan.pb.h"
#include "muster/v1/agent.pb.h"

namespace muster {

using Variables = std::map<std::string, std::string>;

struct HostFacts {
  std::string name;
  std::string scratch_root;
  // This program's path.
  std::string binary;
  // Whether that is a copy which a launcher has put in the host's cache.
  bool binary_is_cached = false;
  // The content of the file at ticket_path(), once the job is known.
  std::string ticket;
  // The agent's own environment, with the launcher's laid over it.
  Variables inherited;
  int cpu_count = 1;
  // How many CPUs its cgroup's quota can keep busy.
  std::optional<int> cpu_quota;
  // This is 0 unless the job has a reason to ask nvidia-smi.
  int gpu_count = 0;
  // What a mask must hold in place of these GPUs' ids.
  std::map<std::string, std::string> gpu_mask_entries;
  // The interface that has the advertised address. It is empty if none has.
  std::string interface;

  std::string ticket_path() const { return scratch_root + "/ticket"; }
};

// How a task's MPI library reaches the agent: the values of PMI_PORT and PMI_ID.
struct PmiContact {
  std::string address;
  int id = 0;
};

struct TaskContext {
  const AgentPlan& plan;
  const HostFacts& host;
  const v1::RegisterResponse& job;
  const v1::Wanted& wanted;
  const v1::Assignment& assignment;
  // This is unset if the task takes no part in MPI.
  std::optional<PmiContact> pmi = std::nullopt;

  const v1::Placement& placement() const { return wanted.placement(); }
  const v1::TaskId& task() const { return assignment.task(); }
  std::string port() const {
    return assignment.address().substr(assignment.address().rfind(':') + 1);
  }
};

}  // namespace muster
