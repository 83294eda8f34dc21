#include "deploy/plan/mpirun_binding.h"

#include <sched.h>
#include <unistd.h>

#include <string>

#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/process.h"
#include "base/status.h"

namespace muster {
namespace {

// mpirun passes its options on in these variables.
bool UserChoseBinding(const LauncherEnv& environment) {
  for (const char* name : {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
                           "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_orte_rankfile",
                           "OMPI_MCA_rmaps_rank_file_path"}) {
    if (!environment.Get(name).empty()) return true;
  }
  const absl::string_view mapping = environment.Get("OMPI_MCA_rmaps_base_mapping_policy");
  return absl::StrContains(mapping, "pe=") || absl::StrContains(mapping, "PE=");
}

// Returns mpirun or its daemon. Wrappers between it and this process have a rank too.
absl::StatusOr<pid_t> FindMpirun() {
  for (pid_t pid = getppid();;) {
    ASSIGN_OR_RETURN(const std::string variables,
                     ReadFile(absl::StrCat("/proc/", pid, "/environ")));
    if (!absl::StrContains(variables, "OMPI_COMM_WORLD_RANK=")) return pid;
    ASSIGN_OR_RETURN(pid, ParentOfProcess(pid));
  }
}

absl::Status TakeCpusOfMpirun() {
  ASSIGN_OR_RETURN(const pid_t mpirun, FindMpirun());
  cpu_set_t cpus;
  if (sched_getaffinity(mpirun, sizeof cpus, &cpus) != 0 ||
      sched_setaffinity(0, sizeof cpus, &cpus) != 0) {
    return ErrnoError("cannot copy the CPUs of pid ", mpirun);
  }
  VLOG(1) << "took the " << CPU_COUNT(&cpus) << " CPUs of mpirun, pid " << mpirun;
  return absl::OkStatus();
}

}  // namespace

void UndoMpirunBinding(const AgentPlan& plan, const LauncherEnv& environment) {
  const std::optional<int> joins_on_host = environment.GetCount("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (!joins_on_host || UserChoseBinding(environment)) return;
  if (*joins_on_host > 1 && plan.slots_size() <= 1 && !plan.slot_per_gpu()) return;
  LOG_IF_ERROR(Annotate(TakeCpusOfMpirun(), "the tasks keep mpirun's binding"));
}

}  // namespace muster
