// A job, checked and ready to start. It has two parts: the shape and policy,
// which go to the server, and what each agent is to do, which never does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/agent/plan.pb.h"
#include "deploy/code/code.pb.h"
#include "deploy/plan/allocation.h"
#include "deploy/plan/host_list.h"
#include "muster/v1/control.pb.h"

namespace muster {

// A host on which the launcher starts an agent. Its `slots` is the number of
// open slots that the agent offers, or their upper bound under `trim_slots`.
struct PlannedHost : Host {
  // One more slot for each entry, which only that role may take.
  std::vector<std::string> role_slots;
  bool slot_per_gpu = false;
  // Whether the agent drops the open slots for which it has no free resources.
  bool trim_slots = false;
  bool spare = false;
  // Whether it is the launcher's own host, which needs no remote shell.
  bool local = false;
  // This is empty unless the host is from a Slurm allocation.
  SlurmNode slurm;
};

// What concerns only the launcher.
struct LaunchSettings {
  // The text after --ssh-command. Empty means the system's ssh.
  std::string ssh_command;
  // Whether the tasks run in a snapshot, and the most bytes that its files may have.
  bool sync = false;
  int64_t sync_limit = int64_t{256} << 20;
  bool allow_mixed_code = false;
  bool detach = false;
  // The shell text after --on-end, or empty.
  std::string on_end;
  // Whether srun starts the agents, on a Slurm allocation's hosts. No host is then `local`.
  bool use_srun = false;
};

struct Plan {
  std::string name;
  // What all the agents have in common: the shape, the policy, the programs, the
  // environment and the agents' settings.
  AgentPlan common;
  // The hosts are in the user's order, with the spares last. A host's index is its node rank.
  std::vector<PlannedHost> hosts;
  LaunchSettings launch;
  // The launcher fills this in when it takes the snapshot.
  CodePlan code;
  // What the file of -f held, for the record of the run.
  std::optional<std::string> job_file_text;
  // What the user should know before the job starts.
  std::vector<std::string> warnings;

  const v1::Shape& shape() const { return common.shape(); }
  const v1::Policy& policy() const { return common.policy(); }
  bool HasRemoteHosts() const;

  // The launcher adds `id` and `launcher_id`.
  v1::CreateJobRequest MakeCreateJobRequest() const;
  // The launcher adds `ticket`, `job`, `embedded_server` and any addresses. A
  // `local` host's plan has no `inherited_env`: its agent has the launcher's own.
  AgentPlan MakeAgentPlan(int node_rank) const;
};

}  // namespace muster
