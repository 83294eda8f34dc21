#include "client/agent/task/task_spec.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/mpi/mpi_variables.h"
#include "client/agent/task/frameworks.h"
#include "client/agent/task/launcher_variables.h"
#include "client/agent/task/placeholders.h"
#include "client/agent/task/programs.h"
#include "client/keeper/spawn.h"
#include "proto/policy.h"
#include "proto/shape.h"
#include "proto/tasks.h"
#include "proto/ticket.h"

namespace muster {
namespace {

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

// Whether the server lives and dies with the job, on another host. A tunnel's socket has no path.
bool HasRemoteEmbeddedServer(const TaskContext& context) {
  const absl::StatusOr<Ticket> ticket = ParseTicket(context.plan.ticket());
  return !context.job.durable() && ticket.ok() && !absl::StartsWith(ticket->address, "unix:");
}

Variables MusterVariables(const TaskContext& context, const TaskSpec& spec) {
  const bool server_may_return = context.job.durable() || HasRemoteEmbeddedServer(context);
  const double window_s = server_may_return ? context.job.window_s() : 0;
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

void SetEnvironment(const TaskContext& context, const Variables& own, TaskSpec& spec) {
  const auto add = [&](const std::string& name, const std::string& value) {
    // The keeper sets these two for the finalizer.
    if (name == "MUSTER_EXIT_CODE" || name == "MUSTER_RESULT") return;
    AppendVariable(*spec.mutable_env(), name, value);
  };
  for (const auto& [name, value] : context.host.inherited) {
    if (IsStaleLauncherVariable(name)) continue;
    if (IsOuterMpiVariable(name, context)) continue;
    if (!own.contains(name) && !IsPlacementVariable(name, context.plan)) add(name, value);
  }
  for (const auto& [name, value] : own) add(name, value);
}

absl::StatusOr<PreparedTask> PrepareAttempt(const TaskContext& context) {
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
  spec.set_finalizer_ignores_sigterm(IsUnderSlurm(context.host.inherited));
  spec.set_cwd(program->cwd());
  spec.set_scratch(absl::StrCat(context.host.scratch_root, "/", task.role(), "-", task.index(), ".",
                                context.wanted.attempt()));
  spec.set_host_name(context.host.name);
  *spec.mutable_agent_files() = AgentFilesOf(context.host);
  spec.set_task_name(TaskName(task));
  *spec.mutable_cpus() = context.assignment.cpus();
  spec.set_memory(context.job.shape().roles(role).resources().memory());
  spec.set_grace_s(context.job.policy().grace_s());
  spec.set_signal_whole_group(context.plan.signal_whole_group());
  spec.set_start_timeout_s(context.job.policy().register_timeout_s());
  spec.set_finalizer_timeout_s(context.plan.finalizer_timeout_s());

  spec.set_heed_sigterm(!context.plan.signal_map().contains(SIGTERM));

  // When such a server is gone, the agent stops the command. Nothing would end a finalizer's wait.
  if (!spec.finalizer().empty() && HasRemoteEmbeddedServer(context)) {
    spec.mutable_finalizer()->insert(0, "MUSTER_RECONNECT_WINDOW=0; ");
  }

  Variables own = MusterVariables(context, spec);
  if (context.assignment.has_rank()) {
    own["MUSTER_LOCAL_RANK"] = absl::StrCat(context.assignment.local_rank());
  }
  if (absl::StartsWith(spec.cwd(), "/")) own["PWD"] = spec.cwd();
  spec.set_error_file(absl::StrCat(spec.scratch(), "/", kErrorFileName));
  prepared.remark = AddFrameworkVariables(context, spec.error_file(), own);
  AddLauncherVariables(context, own);
  AddMpiVariables(context, own);
  for (const Variable& variable : program->env()) own[variable.name()] = variable.value();
  // The mask was chosen within the user's own, so it has the last word.
  AddDeviceMask(context, own);
  SetEnvironment(context, own, spec);
  prepared.gpu_advice = GpuAdvice(context);
  return prepared;
}

// Returns the variables in which the task will differ if it is restarted where it is.
absl::StatusOr<std::string> NextVariables(const TaskContext& context, const TaskSpec& spec) {
  v1::Wanted wanted = context.wanted;
  wanted.set_attempt(wanted.attempt() + 1);
  wanted.set_restarts(wanted.restarts() + 1);
  ASSIGN_OR_RETURN(const PreparedTask next,
                   PrepareAttempt({context.plan, context.host, context.job, wanted,
                                   context.assignment, context.pmi}));
  const std::set<absl::string_view> present = absl::StrSplit(spec.env(), '\0');
  std::string changed;
  for (const absl::string_view variable : absl::StrSplit(next.spec.env(), '\0')) {
    if (!present.contains(variable)) changed.append(variable.data(), variable.size()) += '\0';
  }
  return changed;
}

}  // namespace

AgentFiles AgentFilesOf(const HostFacts& host) {
  AgentFiles files;
  files.set_scratch_root(host.scratch_root);
  files.set_ticket_path(host.ticket_path());
  files.set_ticket(host.ticket);
  if (host.binary_is_cached) files.set_cached_binary(host.binary);
  return files;
}

absl::StatusOr<PreparedTask> PrepareTask(const TaskContext& context) {
  ASSIGN_OR_RETURN(PreparedTask prepared, PrepareAttempt(context));
  if (!context.plan.warm()) return prepared;
  WarmSpec& warm = *prepared.spec.mutable_warm();
  warm.set_restarted(context.wanted.attempt() > 0);
  warm.set_may_restart(HasRestartLeft(context.job.policy(), context.wanted.restarts()));
  ASSIGN_OR_RETURN(*warm.mutable_next_variables(), NextVariables(context, prepared.spec));
  if (!warm.restarted() && !warm.may_restart() && prepared.remark.empty() &&
      context.assignment.has_rank() && context.assignment.rank() == 0) {
    prepared.remark = "--warm has no effect, since this job is never restarted; add --max-restarts";
  }
  return prepared;
}

bool NeedsClusterSpec(const AgentPlan& plan) {
  return NeedsAllAddresses(plan) || std::ranges::any_of(plan.programs(), MayListHosts);
}

}  // namespace muster
