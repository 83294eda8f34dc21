#include "deploy/plan/plan.h"

#include <algorithm>

namespace muster {

bool Plan::HasRemoteHosts() const { return !std::ranges::all_of(hosts, &PlannedHost::local); }

v1::CreateJobRequest Plan::MakeCreateJobRequest() const {
  v1::CreateJobRequest request;
  request.set_name(name);
  *request.mutable_shape() = shape();
  *request.mutable_policy() = policy();
  for (const PlannedHost& host : hosts) {
    v1::ExpectedHost& expected = *request.add_hosts();
    expected.set_name(host.name);
    expected.set_spare(host.spare);
    if (host.slot_per_gpu || host.trim_slots) continue;
    expected.set_slots(host.slots + static_cast<int>(host.role_slots.size()));
  }
  return request;
}

AgentPlan Plan::MakeAgentPlan(int node_rank) const {
  const PlannedHost& host = hosts[node_rank];
  AgentPlan plan = common;
  plan.set_job_name(name);
  plan.set_host_name(host.name);
  plan.set_node_rank(node_rank);
  for (int i = 0; i < host.slots; ++i) plan.add_slots();
  for (const std::string& role : host.role_slots) plan.add_slots()->set_role(role);
  plan.set_slot_per_gpu(host.slot_per_gpu);
  plan.set_trim_slots(host.trim_slots);
  if (host.local) plan.clear_inherited_env();
  for (const Variable& variable : host.slurm.variables) *plan.add_inherited_env() = variable;
  return plan;
}

}  // namespace muster
