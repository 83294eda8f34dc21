#include "client/agent/task/task_spec.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/task/frameworks.h"
#include "client/agent/task/placeholders.h"
#include "client/keeper/spawn.h"
#include "proto/shape.h"

namespace muster {
namespace {

// The role's own program, or else the one without a role.
const Program* FindProgram(const AgentPlan& plan, const std::string& role) {
  for (const std::string& name : {role, std::string()}) {
    for (const Program& program : plan.programs()) {
      const bool runs = !program.argv().empty() || !program.shell_command().empty();
      if (program.role() == name && runs) return &program;
    }
  }
  return nullptr;
}

absl::Status FillCommands(const Program& program, const TaskContext& context, TaskSpec& spec) {
  const auto fill = [&](const std::string& text, TextKind kind,
                        std::string* target) -> absl::Status {
    ASSIGN_OR_RETURN(*target, FillPlaceholders(text, kind, context));
    return absl::OkStatus();
  };
  for (const std::string& word : program.argv()) {
    RETURN_IF_ERROR(fill(word, TextKind::kArgument, spec.add_argv()));
  }
  for (const std::string& command : program.init()) {
    RETURN_IF_ERROR(fill(command, TextKind::kShell, spec.add_init()));
  }
  RETURN_IF_ERROR(fill(program.shell_command(), TextKind::kShell, spec.mutable_shell_command()));
  return fill(program.finalizer(), TextKind::kShell, spec.mutable_finalizer());
}

Variables MusterVariables(const TaskContext& context, const TaskSpec& spec) {
  const double window_s = context.job.durable() ? context.job.window_s() : 0;
  return {{"MUSTER_JOB", context.job.job_id()},
          {"MUSTER_JOB_NAME", context.job.job_name()},
          {"MUSTER_ATTEMPT", absl::StrCat(context.wanted.attempt())},
          {"MUSTER_ROLE", context.task().role()},
          {"MUSTER_TASK_INDEX", absl::StrCat(context.task().index())},
          {"MUSTER_TASK_HOST", context.placement().host()},
          {"MUSTER_TASK_PORT", context.port()},
          {"MUSTER_TICKET", context.host.ticket_path()},
          {"MUSTER_RECONNECT_WINDOW", absl::StrCat(window_s)},
          {"MUSTER_BIN", context.host.binary},
          {"MUSTER_SCRATCH", spec.scratch()}};
}

// Those that yield to an inherited value.
void AddDefaults(const TaskContext& context, Variables& variables) {
  const auto offer = [&](const char* name, const absl::AlphaNum& value) {
    if (!context.host.inherited.contains(name)) variables[name] = std::string(value.Piece());
  };
  offer("PYTHONUNBUFFERED", 1);
  if (!context.host.interface.empty()) offer("GLOO_SOCKET_IFNAME", context.host.interface);
  const int tasks =
      std::max(context.placement().assignments_size(), context.placement().local_world_size());
  if (const int cpus = context.assignment.cpus_size(); cpus > 0) {
    for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
      offer(name, cpus);
    }
  } else if (tasks > 1) {
    offer("OMP_NUM_THREADS", std::max(1, context.host.cpu_count / tasks));
  }
}

// The mask was chosen within the user's own, so it has the last word.
void AddDeviceMask(const v1::Assignment& assignment, Variables& variables) {
  if (assignment.device_type().empty()) return;
  variables["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(assignment.devices(), ",");
  // Makes CUDA number the GPUs as nvidia-smi does.
  if (!assignment.devices().empty()) variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
}

void SetEnvironment(const TaskContext& context, const Variables& own, TaskSpec& spec) {
  const auto add = [&](const std::string& name, const std::string& value) {
    // The keeper sets these two for the finalizer.
    if (name == "MUSTER_EXIT_CODE" || name == "MUSTER_RESULT") return;
    AppendVariable(*spec.mutable_env(), name, value);
  };
  for (const auto& [name, value] : context.host.inherited) {
    if (!own.contains(name) && !IsStale(name, context.plan)) add(name, value);
  }
  for (const auto& [name, value] : own) add(name, value);
}

}  // namespace

absl::StatusOr<PreparedTask> PrepareTask(const TaskContext& context) {
  const v1::TaskId& task = context.task();
  const Program* program = FindProgram(context.plan, task.role());
  const int role = FindRole(context.job.shape(), task.role());
  if (program == nullptr || role < 0) {
    return absl::NotFoundError(absl::StrCat("the agent on ", context.host.name,
                                            " was given no command for the role ", task.role()));
  }
  PreparedTask prepared;
  TaskSpec& spec = prepared.spec;
  RETURN_IF_ERROR(FillCommands(*program, context, spec));
  // Slurm sends SIGTERM to every process of a cancelled job, on each node in its own time, so it
  // may find the finalizer running already.
  if (!spec.finalizer().empty() && context.host.inherited.contains("SLURM_JOB_ID")) {
    spec.mutable_finalizer()->insert(0, "trap '' TERM; ");
  }
  spec.set_cwd(program->cwd());
  spec.set_scratch(absl::StrCat(context.host.scratch_root, "/", task.role(), "-", task.index(), ".",
                                context.wanted.attempt()));
  spec.set_host_name(context.host.name);
  *spec.mutable_cpus() = context.assignment.cpus();
  spec.set_memory(context.job.shape().roles(role).resources().memory());
  spec.set_grace_s(context.job.policy().grace_s());
  spec.set_finalizer_timeout_s(context.plan.finalizer_timeout_s());

  spec.set_heed_sigterm(!context.plan.signal_map().contains(SIGTERM));

  Variables own = MusterVariables(context, spec);
  if (absl::StartsWith(spec.cwd(), "/")) own["PWD"] = spec.cwd();
  AddDefaults(context, own);
  spec.set_error_file(spec.scratch() + "/.torch-error.json");
  if (!AddFrameworkVariables(context, spec.error_file(), own) && context.assignment.has_rank() &&
      context.assignment.rank() == 0) {
    prepared.remark =
        "this job runs without TF_CONFIG, since its addresses exceed the 128 KiB of a variable; "
        "read them with 'muster spec', or choose --framework torch";
  }
  for (const Variable& variable : program->env()) {
    own[variable.name()] = variable.value();
  }
  AddDeviceMask(context.assignment, own);
  SetEnvironment(context, own, spec);
  prepared.gpu_advice = GpuAdvice(context);
  return prepared;
}

bool NeedsClusterSpec(const AgentPlan& plan) {
  return UsesFramework(plan, "tf") || std::ranges::any_of(plan.programs(), MayListHosts);
}

}  // namespace muster
