#include "deploy/plan/scheduler.h"

#include "absl/strings/ascii.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/pmi.h"
#include "proto/limits.h"

namespace muster {
namespace {

// Slurm numbers its batch and interactive steps near 2^32, which is no count.
std::optional<int> SlurmStep(const LauncherEnv& environment) {
  return environment.GetCount("SLURM_STEP_ID");
}

std::string RunId(absl::string_view scheduler, absl::string_view id) {
  if (id.empty()) return "";
  return absl::StrCat(scheduler, "-", Printable(id)).substr(0, kMaxIdBytes);
}

// Two machines may have one hostname, and two containers one kernel, so both are used. Where /proc
// is hidden, the hostname has to do.
std::string ThisMachine(const LauncherEnv& environment) {
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id").value_or("");
  return absl::StrCat(Printable(environment.hostname), "/", absl::StripAsciiWhitespace(boot));
}

SchedulerInfo ReadOpenMpi(const LauncherEnv& environment) {
  // Version 4 makes the namespace from 16 bits of mpirun's host and pid, so the
  // port at the end of its address is added.
  const absl::string_view address = environment.Get("OMPI_MCA_orte_hnp_uri");
  std::string id(environment.Get("PMIX_NAMESPACE"));
  if (!address.empty()) absl::StrAppend(&id, "-", address.substr(address.rfind(':') + 1));
  return {.rank = environment.GetCount("OMPI_COMM_WORLD_RANK"),
          .size = environment.GetCount("OMPI_COMM_WORLD_SIZE"),
          .run_id = RunId("ompi", id),
          .node_group = ThisMachine(environment)};
}

SchedulerInfo ReadPmi(const LauncherEnv& environment) {
  const std::optional<int> fd = environment.GetCount("PMI_FD");
  // Without a name the join still works, as one that was given no --run-id.
  const absl::StatusOr<std::string> name = fd ? AskPmiRunName(*fd) : std::string();
  LOG_IF_ERROR(name.status());
  return {.rank = environment.GetCount("PMI_RANK"),
          .size = environment.GetCount("PMI_SIZE"),
          .run_id = RunId("pmi", name.value_or("")),
          .node_group = ThisMachine(environment)};
}

SchedulerInfo ReadSlurm(const LauncherEnv& environment, int step, int restarts) {
  const absl::string_view job = environment.Get("SLURM_JOB_ID");
  const std::string node = Printable(environment.Get("SLURMD_NODENAME"));
  const std::optional<int> size = environment.GetCount("SLURM_STEP_NUM_TASKS");
  return {.rank = environment.GetCount("SLURM_PROCID"),
          .size = size ? size : environment.GetCount("SLURM_NTASKS"),
          .run_id = RunId("slurm", absl::StrCat(job, ".", step, "-", restarts)),
          .allocation_id = RunId("slurm", absl::StrCat(job, "-", restarts)),
          .node_group = node.empty() ? ThisMachine(environment) : node,
          .host_name = node};
}

SchedulerInfo ReadInnermostLauncher(const LauncherEnv& environment, int restarts) {
  if (environment.GetCount("OMPI_COMM_WORLD_RANK")) return ReadOpenMpi(environment);
  // srun's own PMI names the job, and Hydra's does not.
  const std::optional<int> step = SlurmStep(environment);
  const bool pmi_is_slurms = step && !environment.Get("PMI_JOBID").empty();
  if (environment.GetCount("PMI_RANK") && !pmi_is_slurms) return ReadPmi(environment);
  if (step) return ReadSlurm(environment, *step, restarts);
  // Kubernetes gives a pod neither its Job's size nor its uid.
  return {.rank = environment.GetCount("JOB_COMPLETION_INDEX")};
}

}  // namespace

SchedulerInfo DetectScheduler(const LauncherEnv& environment) {
  const int restarts = environment.GetCount("SLURM_RESTART_COUNT").value_or(0);
  SchedulerInfo scheduler = ReadInnermostLauncher(environment, restarts);
  scheduler.restarts = restarts;
  VLOG(1) << "the scheduler gives rank " << scheduler.rank.value_or(-1) << " of "
          << scheduler.size.value_or(-1) << " in run '" << scheduler.run_id << "'";
  return scheduler;
}

}  // namespace muster
