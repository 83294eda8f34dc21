#include "deploy/plan/allocation.h"

#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/slurm_allocation.h"
#include "proto/limits.h"

namespace muster {
namespace {

absl::StatusOr<std::vector<Host>> ReadHostsOfOtherSchedulers(const LauncherEnv& environment) {
  HostList list;
  // The first is PBS's and Torque's, and the second Grid Engine's.
  for (const char* name : {"PBS_NODEFILE", "PE_HOSTFILE"}) {
    const std::string path(environment.Get(name));
    if (path.empty()) continue;
    const absl::StatusOr<std::string> text = ReadFile(path, 64 * kMiB);
    if (!text.ok()) {
      return InvalidArgument(name, ": ", Printable(text.status().message()),
                             "; run this on the allocation's first host, or name hosts with -H");
    }
    RETURN_IF_ERROR(Annotate(list.AddFile(*text, Printable(path)), name));
    return list.Hosts();
  }
  const absl::string_view lsf_hosts = environment.Get("LSB_MCPU_HOSTS");
  if (!lsf_hosts.empty()) RETURN_IF_ERROR(Annotate(list.Add(lsf_hosts), "LSB_MCPU_HOSTS"));
  return list.Hosts();
}

}  // namespace

absl::StatusOr<Allocation> FindAllocation(const LauncherEnv& environment) {
  const bool in_muster_task = !environment.Get("MUSTER_ATTEMPT").empty();
  if (!environment.Get("SLURM_JOB_NODELIST").empty()) {
    // A batch script that one of Muster's tasks has submitted has that task's variables too.
    if (in_muster_task && environment.GetCount("SLURM_STEP_ID")) return Allocation();
    return FindSlurmAllocation(environment);
  }
  const bool in_mpi_task =
      environment.GetCount("OMPI_COMM_WORLD_RANK") || environment.GetCount("PMI_RANK");
  if (in_muster_task || in_mpi_task) return Allocation();
  ASSIGN_OR_RETURN(std::vector<Host> hosts, ReadHostsOfOtherSchedulers(environment));
  // These schedulers' slots are often CPUs, which on a single host are meant for threads.
  if (hosts.size() == 1) return Allocation();
  return Allocation{.hosts = std::move(hosts)};
}

}  // namespace muster
