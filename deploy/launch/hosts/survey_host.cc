#include "deploy/launch/hosts/survey_host.h"

#include <sys/stat.h>

#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/text.h"
#include "base/user.h"
#include "client/agent/host/gpu_locks.h"
#include "client/agent/host/gpus.h"

namespace muster {
namespace {

// Each name costs a process, so it is asked for once.
using UserNames = std::map<uid_t, std::string>;

GpuUser DescribeGpuProcess(const GpuProcess& process, UserNames& names) {
  GpuUser user;
  user.set_pid(process.pid);
  // In a container, nvidia-smi gives the pids of the host and "[Not Found]" for their names. Such a
  // pid may be another process's here.
  if (absl::StartsWith(process.program, "[")) return user;
  user.set_program(process.program);
  const std::string directory = absl::StrCat("/proc/", process.pid);
  struct stat owner {};
  if (stat(directory.c_str(), &owner) != 0) return user;
  if (!names.contains(owner.st_uid)) names[owner.st_uid] = UserName(owner.st_uid);
  user.set_user(names[owner.st_uid]);
  // A job that asks for no GPUs locks none, so only its tasks' variables tell. Those of another
  // user cannot be read.
  const std::string variables = ReadFile(directory + "/environ").value_or("");
  for (absl::string_view variable : absl::StrSplit(variables, '\0')) {
    if (absl::ConsumePrefix(&variable, "MUSTER_JOB=")) {
      user.set_job(Printable(variable));
    } else if (absl::ConsumePrefix(&variable, "MUSTER_JOB_NAME=")) {
      user.set_job_name(Printable(variable));
    }
  }
  return user;
}

GpuSurvey DescribeGpu(const Gpu& gpu, UserNames& names) {
  GpuSurvey survey;
  survey.set_id(gpu.device.id());
  survey.set_uuid(gpu.uuid);
  survey.set_model(gpu.device.model());
  survey.set_memory_used(gpu.memory_used);
  survey.set_memory_total(gpu.memory_total);
  survey.set_state(gpu.unusable ? "unusable" : gpu.device.busy().empty() ? "free" : "busy");
  survey.set_reason(gpu.device.busy());
  for (const GpuProcess& process : gpu.processes) {
    *survey.add_processes() = DescribeGpuProcess(process, names);
  }
  const std::optional<GpuLocks::Holder> holder = GpuLocks::FindHolder(gpu.uuid);
  if (!holder) return survey;
  survey.mutable_holder()->set_user(holder->user);
  survey.mutable_holder()->set_job(holder->job);
  survey.mutable_holder()->set_job_name(holder->job_name);
  survey.mutable_holder()->set_pid(holder->pid);
  if (gpu.unusable) return survey;
  survey.set_state("held");
  survey.set_reason("held by " + holder->Describe());
  return survey;
}

}  // namespace

HostSurvey SurveyHost(const AgentPlan& plan) {
  // nvidia-smi is found as a job's agent would find it.
  for (const Variable& variable : plan.inherited_env()) {
    if (variable.name() == "PATH") setenv("PATH", variable.value().c_str(), 1);
  }
  HostSurvey survey;
  survey.set_name(plan.host_name());
  const absl::StatusOr<std::vector<Gpu>> gpus = ListGpus(/*visible=*/nullptr);
  if (!gpus.ok() || gpus->empty()) {
    const absl::Status why = gpus.ok() ? CheckForUnlistedGpus() : gpus.status();
    survey.set_error(Printable(why.message()));
    return survey;
  }
  UserNames names;
  for (const Gpu& gpu : *gpus) *survey.add_gpus() = DescribeGpu(gpu, names);
  return survey;
}

}  // namespace muster
