#include "deploy/plan/option_table.h"

#include <climits>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr bool kRepeatable = true;

auto NumberIn(int least, int most) {
  return [=](absl::string_view text) { return ParseNumber(text, least, most); };
}

// Makes a setter like Store(), for a field of a message.
template <typename Message, typename Value, typename Parse>
auto SetField(Message& message, void (Message::*set)(Value), Parse parse) {
  return [&message, set, parse](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const Value value, parse(text));
    (message.*set)(value);
    return absl::OkStatus();
  };
}

absl::StatusOr<std::string> ParseJobName(const std::string& text) {
  RETURN_IF_ERROR(CheckJobName(text));
  return text;
}

// The hosts are only checked here and kept as text, since the file's hosts and the flags' must not
// be mixed.
auto HostTextParser(absl::Status (HostList::*read)(absl::string_view), HostListSize& total) {
  return [read, &total](const std::string& text) -> absl::StatusOr<std::string> {
    HostList list;
    RETURN_IF_ERROR((list.*read)(text));
    RETURN_IF_ERROR(total.Add(list.size()));
    return text;
  };
}

// More words are put after it, so it must not end with a YAML block's line break.
absl::StatusOr<std::string> ParseShellLine(const std::string& text) {
  return ParseText(absl::StripAsciiWhitespace(text));
}

absl::StatusOr<std::optional<v1::TaskId>> ParseStdinTask(const std::string& text) {
  if (text == "none") return std::nullopt;
  return ParseTask(text);
}

absl::StatusOr<bool> ParseIsGroupScope(const std::string& text) {
  ASSIGN_OR_RETURN(const int choice, ParseChoice(text, {"trainer", "group"}));
  return choice == 1;
}

// Reads TEXT=CLASS. The text may itself hold a `=`.
absl::Status AddErrorPattern(AgentPlan& agent, absl::string_view pair) {
  constexpr v1::TaskError::Kind kKinds[] = {v1::TaskError::OWN, v1::TaskError::LOST_PEER,
                                            v1::TaskError::PEER_TIMEOUT};
  const size_t equals = pair.rfind('=');
  const std::string text(absl::StripAsciiWhitespace(pair.substr(0, equals)));
  if (equals == absl::string_view::npos || text.empty()) {
    return InvalidArgument(Quoted(pair),
                           " is not TEXT=CLASS; write it like 'ring broken=lost-peer'");
  }
  if (text != Printable(text) || absl::StrContains(text, '\n')) {
    return InvalidArgument(Quoted(text), " is not one line of printable text");
  }
  ASSIGN_OR_RETURN(const int choice,
                   ParseChoice(absl::StripAsciiWhitespace(pair.substr(equals + 1)),
                               {"own", "lost-peer", "peer-timeout"}));
  (*agent.mutable_error_patterns())[text] = kKinds[choice];
  return absl::OkStatus();
}

// Reads NAME[=COUNT][:KIND].
absl::Status SetRole(JobSettings& job, absl::string_view text) {
  std::optional<v1::Role::Kind> kind;
  const size_t equals = text.find('=');
  const size_t colon = text.rfind(':');
  if (colon < text.size() - 1 && !absl::ascii_isdigit(text[colon + 1])) {
    ASSIGN_OR_RETURN(kind, ParseKind(text.substr(colon + 1)));
    text = text.substr(0, colon);
  } else if (colon < equals) {
    return InvalidArgument(Quoted(text), " is not NAME=COUNT[:KIND]; write it like worker=4");
  }
  ASSIGN_OR_RETURN(RoleSettings* const role, DeclareRole(job, std::string(text.substr(0, equals))));
  if (kind) role->kind = kind;
  if (equals >= text.size()) return absl::OkStatus();
  ASSIGN_OR_RETURN(role->count, ParseTaskCount(text.substr(equals + 1)));
  return absl::OkStatus();
}

absl::Status SetPerHost(JobSettings& job, absl::string_view text) {
  const absl::StatusOr<int> count = ParseNumber(text, 1, kMaxSlots);
  job.per_gpu = absl::EqualsIgnoreCase(text, "gpu");
  job.per_host = count.value_or(0);
  if (job.per_gpu || count.ok()) return absl::OkStatus();
  return InvalidArgument(count.status().message(), ", nor 'gpu'");
}

std::vector<Option> SizeOptions(JobSettings& job) {
  return {
      {"-n", "COUNT", "Number of workers, or a range like 2-8 or 2+ (one in every slot)",
       [&job](const std::string& count) { return SetRole(job, "worker=" + count); }},
      {"--role", "NAME=COUNT[:KIND]", "A group of tasks; KIND is worker, service or sidecar",
       [&job](const std::string& text) { return SetRole(job, text); }, kRepeatable},
      {"--per-host", "N|gpu", "Slots on each host, or one for each visible GPU (1)",
       [&job](const std::string& text) { return SetPerHost(job, text); }},
      {"--nodes", "N|MIN:MAX", "Number of hosts; with a range, the job shrinks and grows",
       Store(job.nodes, [](absl::string_view text) { return ParseBounds(text, kMaxTasks); })},
      {"--name", "NAME", "The job's name (from the job file's name or the command)",
       Store(job.name, ParseJobName)},
      {"--dry-run", "", "Show where each task would run, and start none",
       SetField(*job.agent.mutable_policy(), &v1::Policy::set_dry_run, ParseFlag)},
  };
}

std::vector<Option> ProgramOptions(TaskSettings& task) {
  return {
      {"--init", "CMD", "Shell command to run before each task; what it exports is kept",
       AppendTo(task.init), kRepeatable},
      {"--finalizer", "CMD", "Shell command to run after each task, however it ends",
       Store(task.finalizer)},
      {"--env", "NAME=VALUE", "A variable for each task", AppendTo(task.env, ParseVariable),
       kRepeatable},
      {"--cwd", "DIR", "The tasks' working directory (the current one)",
       Store(task.cwd, ParseText)},
  };
}

std::vector<Option> ResourceOptions(TaskSettings& task) {
  return {
      {"--gpus", "N", "Free GPUs for each task, given through CUDA_VISIBLE_DEVICES",
       Store(task.gpus, NumberIn(0, kMaxSlots))},
      {"--cpus", "N", "CPUs for each task; sets its affinity and thread counts",
       Store(task.cpus, NumberIn(0, 1 << 16))},
      {"--memory", "SIZE", "Resident memory for each task, such as 8G; a task past it is killed",
       Store(task.memory, ParseMemory)},
      {"--devices", "LIST", "Types of device in order of preference, such as gpu,cpu (gpu)",
       Store(task.devices, ParseDeviceTypes)},
      {"--shared-devices", "LIST", "Types of which one device may serve several tasks",
       Store(task.shared_devices, ParseDeviceTypes)},
      {"--placement", "pack|spread", "Fill each host before the next, or use all evenly (pack)",
       Store(task.placement, ParseStrategy)},
  };
}

std::vector<Option> TaskStartOptions(JobSettings& job) {
  AgentPlan& agent = job.agent;
  return {
      {"--framework", "LIST",
       "Whose variables to set: torch, tf, jax, mpi, no-mpi or none (torch,tf)",
       Store(job.frameworks, ParseFrameworks)},
      {"--rpc-layer", "NAME", "The rpc_layer in TF_CONFIG, such as grpc",
       Store(*agent.mutable_rpc_layer(),
             [](absl::string_view text) { return ParseText(Printable(text)); })},
      {"--stdin", "TASK|none", "The task that reads stdin, such as worker:1 (rank 0)",
       Store(job.stdin_task, ParseStdinTask)},
      {"--launch-delay", "TIME", "Pause between the starts of a host's commands (0)",
       SetField(agent, &AgentPlan::set_launch_delay_s, ParseSeconds)},
      {"--log-limit", "SIZE", "The most output to store for the job (off)",
       SetField(*agent.mutable_policy(), &v1::Policy::set_log_limit, ParseLimit)},
  };
}

std::vector<Option> NetworkOptions(AgentPlan& agent) {
  const auto set_ports = [&agent](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const Bounds ports, ParseBounds(text, 65535));
    agent.set_first_port(ports.least);
    agent.set_last_port(ports.most);
    return absl::OkStatus();
  };
  return {
      {"--iface", "NAME|CIDR", "The network on which tasks are advertised (the way to the server)",
       Store(*agent.mutable_iface(), ParseInterface)},
      {"--port-range", "A-B", "Where to reserve the tasks' ports (any free port)", set_ports},
      {"--release-port", "", "Let go of a task's port just before its command starts",
       SetField(agent, &AgentPlan::set_release_port, ParseFlag)},
  };
}

std::vector<Option> FailureOptions(JobSettings& job) {
  AgentPlan& agent = job.agent;
  v1::Policy& policy = *agent.mutable_policy();
  const auto map_signal = [&agent](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const auto pair, ParseSignalPair(text));
    (*agent.mutable_signal_map())[pair.first] = pair.second;
    return absl::OkStatus();
  };
  const auto add_error_pattern = [&agent](const std::string& text) {
    return AddErrorPattern(agent, text);
  };
  return {
      {"--max-restarts", "N", "New attempts after failures (one for each host that may be lost)",
       Store(job.max_restarts, NumberIn(0, INT_MAX))},
      {"--warm", "", "Keep the next attempt's Python ready, with its imports done",
       SetField(agent, &AgentPlan::set_warm, ParseFlag)},
      {"--restart-delay", "TIME", "The wait before each restart (none, then 1s doubling to 1m)",
       SetField(policy, &v1::Policy::set_restart_delay_s, ParseSeconds)},
      {"--health-check", "CMD", "Shell command that must succeed on a host before each attempt",
       Store(*agent.mutable_health_check(), ParseText)},
      {"--health-timeout", "TIME", "How long that command may take (1m)",
       SetField(agent, &AgentPlan::set_health_timeout_s, ParseTimeout)},
      {"--grace", "TIME", "From a stop signal to SIGKILL (30s)",
       SetField(policy, &v1::Policy::set_grace_s, ParseSeconds)},
      {"--map-signal", "FROM=TO", "Treat one signal as another, such as USR1=TERM", map_signal,
       kRepeatable},
      {"--signal-scope", "trainer|group",
       "Signal a task's programs before their children, or all at once (trainer)",
       SetField(agent, &AgentPlan::set_signal_whole_group, ParseIsGroupScope)},
      {"--register-timeout", "TIME", "How long to wait for all the tasks to register (10m)",
       SetField(policy, &v1::Policy::set_register_timeout_s, ParseTimeout)},
      {"--heartbeat-timeout", "TIME", "How long a host may be silent before it is lost (30s)",
       SetField(policy, &v1::Policy::set_heartbeat_timeout_s, ParseTimeout)},
      {"--hang-timeout", "TIME", "Fail when tasks have waited for each other this long (off)",
       SetField(policy, &v1::Policy::set_hang_timeout_s, ParseTimeoutOrOff)},
      {"--stall-timeout", "TIME", "Fail when no task has printed for this long (off)",
       SetField(policy, &v1::Policy::set_stall_timeout_s, ParseTimeoutOrOff)},
      {"--error-pattern", "TEXT=CLASS",
       "An error with this text is: own, lost-peer or peer-timeout", add_error_pattern,
       kRepeatable},
      {"--finalizer-timeout", "TIME", "Kill a finalizer after this long (off)",
       SetField(agent, &AgentPlan::set_finalizer_timeout_s, ParseTimeoutOrOff)},
      {"--reconnect-window", "TIME", "How long tasks run on while a standing server is away (5m)",
       SetField(agent, &AgentPlan::set_reconnect_window_s, ParseTimeout)},
  };
}

}  // namespace

std::vector<Option> SharedOptionTable(JobSettings& job) {
  std::vector<Option> table;
  AddOptions(table, "Job", SizeOptions(job));
  AddOptions(table, "Tasks", ProgramOptions(job.task));
  AddOptions(table, "Tasks", TaskStartOptions(job));
  AddOptions(table, "Resources", ResourceOptions(job.task));
  AddOptions(
      table, "Resources",
      {{"--wait-free", "TIME", "Wait this long for GPUs and CPUs that others have (off)",
        SetField(*job.agent.mutable_policy(), &v1::Policy::set_wait_free_s, ParseTimeoutOrOff)}});
  AddOptions(table, "Network", NetworkOptions(job.agent));
  AddOptions(table, "Failures", FailureOptions(job));
  return table;
}

std::vector<Option> RunOptionTable(JobSettings& job) {
  std::vector<Option> table;
  AddOptions(
      table, "Hosts",
      {{"-H,--hosts", "HOSTS",
        "Such as n1,n2:4 or 'gpu[01-16]' (the allocation's, or else this host)",
        AppendTo(job.hosts, HostTextParser(&HostList::Add, job.named_hosts)), kRepeatable},
       {"--hostfile", "FILE", "A file of hosts, as for mpirun, Horovod, DeepSpeed or pdsh",
        AppendTo(job.hostfiles, ParseText), kRepeatable},
       {"--exclude", "HOSTS", "Hosts to leave out",
        AppendTo(job.exclude, HostTextParser(&HostList::Exclude, job.named_hosts)), kRepeatable},
       {"--spares", "N", "Keep the last N hosts to take over from lost ones (0)",
        Store(job.spares, NumberIn(0, kMaxTasks))},
       {"--ssh-command", "CMD", "The remote shell that starts agents (ssh)",
        Store(job.launch.ssh_command, ParseShellLine)}});
  AddOptions(
      table, "Job",
      {{"--detach", "", "Return once the commands run, and let the job outlive the login",
        Store(job.launch.detach)},
       {"--on-end", "CMD", "Shell command to run once, here, when the job has ended in any way",
        Store(job.launch.on_end)}});
  AddOptions(
      table, "Code",
      {{"--sync", "", "Run a snapshot of this directory, less what git ignores, on every host",
        Store(job.launch.sync)},
       {"--sync-limit", "SIZE", "The most that the snapshot's files may hold (256M)",
        Store(job.launch.sync_limit, ParseLimit)},
       {"--allow-mixed-code", "", "Start even if the script differs between the hosts",
        Store(job.launch.allow_mixed_code)}});
  return table;
}

std::vector<Option> JoinOptionTable(JobSettings& job) {
  const auto claim = [&job](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const TaskRanges tasks, ParseSelector(text));
    job.claims.MergeFrom(tasks);
    return absl::OkStatus();
  };
  const auto parse_run_id = [](const std::string& text) -> absl::StatusOr<std::string> {
    // This leaves room for a count of restarts.
    constexpr size_t kLongest = 100;
    if (text.size() <= kLongest && Printable(text) == text) return text;
    return InvalidArgument(Quoted(text), " is not plain text of at most ", kLongest, " bytes");
  };
  std::vector<Option> table;
  AddOptions(table, "Joining",
             {{"--job", "NAME", "The job to join, or to create if this is its first join",
               Store(job.name, ParseJobName)},
              {"--task", "ROLE:INDEX",
               "Run these tasks, such as ps:0, worker:0-3 or any one worker", claim, kRepeatable},
              {"--node-rank", "N", "This host's place in the order of ranks (the scheduler's)",
               Store(job.node_rank, NumberIn(0, kMaxTasks - 1))},
              {"--run-id", "ID", "Tells runs of one name apart (the scheduler's)",
               Store(job.run_id, parse_run_id)}});
  return table;
}

std::vector<Option> JobKeyTable(JobSettings& job) {
  std::vector<Option> table = SharedOptionTable(job);
  absl::c_move(RunOptionTable(job), std::back_inserter(table));
  return table;
}

std::vector<Option> RoleKeyTable(RoleSettings& role) {
  std::vector<Option> table = {
      {"count", "COUNT", "Number of tasks, or a range like 2-8 or 2+",
       Store(role.count, ParseTaskCount)},
      {"kind", "KIND", "worker, service or sidecar", Store(role.kind, ParseKind)},
      {"ranked", "", "Give a service's tasks ranks", Store(role.ranked)},
      {"linger", "TIME", "How long a sidecar outlives the other tasks (0)",
       Store(role.linger_s, ParseSeconds)},
      {"hosts", "HOSTS", "Those of the job's hosts that may run the role (any)",
       [&role](const std::string& text) { return role.hosts.Add(text); }, kRepeatable},
  };
  absl::c_move(ProgramOptions(role.task), std::back_inserter(table));
  absl::c_move(ResourceOptions(role.task), std::back_inserter(table));
  return table;
}

absl::StatusOr<RoleSettings*> DeclareRole(JobSettings& job, const std::string& name) {
  RETURN_IF_ERROR(CheckRoleName(name));
  auto role = absl::c_find_if(job.roles, [&](const RoleSettings& r) { return r.name == name; });
  if (role == job.roles.end()) {
    if (job.roles.size() == kMaxRoles) {
      return absl::OutOfRangeError(absl::StrCat("too many roles; the limit is ", kMaxRoles));
    }
    role = job.roles.insert(role, {.name = name});
  }
  if (role->declared) {
    return InvalidArgument("role ", name, " is declared twice",
                           name == "worker" ? " (-n declares it too)" : "");
  }
  role->declared = true;
  return &*role;
}

}  // namespace muster
