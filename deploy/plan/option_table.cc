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
  return InvalidArgument(Quoted(text), " is neither 'gpu' nor a whole number from 1 to ",
                         kMaxSlots);
}

std::vector<Option> SizeOptions(JobSettings& job) {
  return {
      {"-n", "COUNT",
       "Number of workers: 4, a range like 2-8, or 2+ for at least 2 (default: one in every slot)",
       [&job](const std::string& count) { return SetRole(job, "worker=" + count); }},
      {"--role", "NAME=COUNT[:KIND]",
       "Add a named group of tasks, such as ps=2; KIND is worker, service or sidecar",
       [&job](const std::string& text) { return SetRole(job, text); }, kRepeatable},
      {"--per-host", "N|gpu",
       "Number of slots for tasks on each host, or 'gpu' for one per visible GPU (default: 1)",
       [&job](const std::string& text) { return SetPerHost(job, text); }},
      {"--nodes", "N|MIN:MAX",
       "Number of hosts to use; with a range, the job shrinks when a host is lost and grows when "
       "one returns",
       Store(job.nodes, [](absl::string_view text) { return ParseBounds(text, kMaxTasks); })},
      {"--name", "NAME", "The job's name (default: that of the job file or the script)",
       Store(job.name, ParseJobName)},
      {"--dry-run", "", "Show what would run where, without starting any task",
       SetField(*job.agent.mutable_policy(), &v1::Policy::set_dry_run, ParseFlag)},
  };
}

std::vector<Option> ProgramOptions(TaskSettings& task) {
  return {
      {"--init", "CMD",
       "Shell command to run before each task, which inherits the variables that it exports",
       AppendTo(task.init), kRepeatable},
      {"--finalizer", "CMD",
       "Shell command to run after each task, even one that failed or was stopped",
       Store(task.finalizer)},
      {"--env", "NAME=VALUE", "Set an environment variable in each task",
       AppendTo(task.env, ParseVariable), kRepeatable},
      {"--cwd", "DIR", "The tasks' working directory (default: the current one)",
       Store(task.cwd, ParseText)},
  };
}

std::vector<Option> ResourceOptions(TaskSettings& task) {
  return {
      {"--gpus", "N", "Give each task N idle GPUs of its own, through CUDA_VISIBLE_DEVICES",
       Store(task.gpus, NumberIn(0, kMaxSlots))},
      {"--cpus", "N", "Pin each task to N CPUs, and set its thread counts to match",
       Store(task.cpus, NumberIn(0, 1 << 16))},
      {"--memory", "SIZE",
       "Limit each task's resident memory, such as 8G; a task that exceeds it is killed",
       Store(task.memory, ParseMemory)},
      {"--devices", "LIST",
       "Types of device that a task may get, best first; gpu,cpu falls back to the CPU (default: "
       "gpu)",
       Store(task.devices, ParseDeviceTypes)},
      {"--shared-devices", "LIST", "Types of device, such as gpu, that several tasks may share",
       Store(task.shared_devices, ParseDeviceTypes)},
      {"--placement", "pack|spread",
       "Fill each host before the next, or spread the tasks evenly (default: pack)",
       Store(task.placement, ParseStrategy)},
  };
}

std::vector<Option> TaskStartOptions(JobSettings& job) {
  AgentPlan& agent = job.agent;
  return {
      {"--framework", "LIST",
       "The frameworks whose environment variables are set: torch, tf, jax, mpi or none; add "
       "no-mpi to keep the tasks from forming an MPI world (default: torch,tf)",
       Store(job.frameworks, ParseFrameworks)},
      {"--rpc-layer", "NAME", "The value of rpc_layer in TensorFlow's TF_CONFIG, such as grpc",
       Store(*agent.mutable_rpc_layer(),
             [](absl::string_view text) { return ParseText(Printable(text)); })},
      {"--stdin", "TASK|none",
       "The task that gets your standard input, such as worker:1 (default: rank 0)",
       Store(job.stdin_task, ParseStdinTask)},
      {"--launch-delay", "TIME",
       "Wait this long between starting one task and the next on each host (default: 0)",
       SetField(agent, &AgentPlan::set_launch_delay_s, ParseSeconds)},
      {"--log-limit", "SIZE",
       "Store at most this much of the job's output, such as 10G (default: no limit)",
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
      {"--iface", "NAME|CIDR",
       "The interface or subnet on which tasks reach each other, such as ib0 (default: the one "
       "that leads to the server)",
       Store(*agent.mutable_iface(), ParseInterface)},
      {"--port-range", "A-B", "Take the tasks' TCP ports from this range (default: any free port)",
       set_ports},
      {"--release-port", "",
       "Release each task's reserved port just before it starts, for programs that bind without "
       "SO_REUSEADDR",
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
      {"--max-restarts", "N",
       "Restart the job after a failure up to N times (default: 0, plus 1 for each host that "
       "--spares or --nodes allows it to lose)",
       Store(job.max_restarts, NumberIn(0, INT_MAX))},
      {"--warm", "",
       "Restart faster, by keeping a Python interpreter ready beside each task with its imports "
       "done",
       SetField(agent, &AgentPlan::set_warm, ParseFlag)},
      {"--restart-delay", "TIME",
       "Wait this long before each restart (default: 0 at first, then 1s, doubling up to 1m)",
       SetField(policy, &v1::Policy::set_restart_delay_s, ParseSeconds)},
      {"--health-check", "CMD",
       "Shell command that must succeed on each host before the job starts or restarts there",
       Store(*agent.mutable_health_check(), ParseText)},
      {"--health-timeout", "TIME", "How long the health check may take (default: 1m)",
       SetField(agent, &AgentPlan::set_health_timeout_s, ParseTimeout)},
      {"--grace", "TIME",
       "How long a task has to exit after a stop signal, before it gets SIGKILL (default: 30s)",
       SetField(policy, &v1::Policy::set_grace_s, ParseSeconds)},
      {"--map-signal", "FROM=TO", "Act on signal FROM as if it were TO, such as USR1=TERM",
       map_signal, kRepeatable},
      {"--signal-scope", "trainer|group",
       "Send signals to the training program before its children, or to the task's whole process "
       "group at once (default: trainer)",
       SetField(agent, &AgentPlan::set_signal_whole_group, ParseIsGroupScope)},
      {"--register-timeout", "TIME",
       "How long to wait for all the tasks to join the job (default: 10m)",
       SetField(policy, &v1::Policy::set_register_timeout_s, ParseTimeout)},
      {"--heartbeat-timeout", "TIME",
       "How long a host may be silent before it counts as lost (default: 30s)",
       SetField(policy, &v1::Policy::set_heartbeat_timeout_s, ParseTimeout)},
      {"--hang-timeout", "TIME",
       "Fail the attempt when tasks have waited for each other this long without progress "
       "(default: off)",
       SetField(policy, &v1::Policy::set_hang_timeout_s, ParseTimeoutOrOff)},
      {"--stall-timeout", "TIME",
       "Fail the attempt when no task has printed anything for this long (default: off)",
       SetField(policy, &v1::Policy::set_stall_timeout_s, ParseTimeoutOrOff)},
      {"--error-pattern", "TEXT=CLASS",
       "Tell Muster what an error that contains TEXT means; CLASS is own, lost-peer or "
       "peer-timeout",
       add_error_pattern, kRepeatable},
      {"--finalizer-timeout", "TIME", "Kill a finalizer that has run for this long (default: off)",
       SetField(agent, &AgentPlan::set_finalizer_timeout_s, ParseTimeoutOrOff)},
      {"--reconnect-window", "TIME",
       "How long tasks keep running while a standing server cannot be reached (default: 5m)",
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
      {{"--wait-free", "TIME",
        "Wait up to this long for GPUs and CPUs that are in use (default: off)",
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
        "The hosts to run on, such as n1,n2:4 or 'gpu[01-16]' (default: the scheduler's "
        "allocation, or else this host)",
        AppendTo(job.hosts, HostTextParser(&HostList::Add, job.named_hosts)), kRepeatable},
       {"--hostfile", "FILE",
        "Read the hosts from a file, in the format of mpirun, Horovod, DeepSpeed or pdsh",
        AppendTo(job.hostfiles, ParseText), kRepeatable},
       {"--exclude", "HOSTS", "Leave these hosts out",
        AppendTo(job.exclude, HostTextParser(&HostList::Exclude, job.named_hosts)), kRepeatable},
       {"--spares", "N",
        "Keep the last N hosts idle, ready to replace a host that is lost (default: 0)",
        Store(job.spares, NumberIn(0, kMaxTasks))},
       {"--ssh-command", "CMD",
        "The command that logs in to each host, such as 'ssh -i KEY' (default: ssh)",
        Store(job.launch.ssh_command, ParseShellLine)}});
  AddOptions(table, "Job",
             {{"--detach", "",
               "Return once the tasks have started; the job keeps running after you log out",
               Store(job.launch.detach)},
              {"--on-end", "CMD",
               "Shell command to run once on this host when the job ends, whatever the outcome",
               Store(job.launch.on_end)}});
  AddOptions(table, "Code",
             {{"--sync", "",
               "Copy this directory to every host, without the files that git ignores, and run the "
               "tasks in that snapshot",
               Store(job.launch.sync)},
              {"--sync-limit", "SIZE", "The largest snapshot that --sync may send (default: 256M)",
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
             {{"--job", "NAME", "The job to join; the first join creates it",
               Store(job.name, ParseJobName)},
              {"--task", "ROLE:INDEX",
               "Run these tasks here, such as ps:0 or worker:0-3; a role alone takes any task of "
               "that role",
               claim, kRepeatable},
              {"--node-rank", "N",
               "This host's position in the order of ranks, from 0 (default: from the scheduler)",
               Store(job.node_rank, NumberIn(0, kMaxTasks - 1))},
              {"--run-id", "ID",
               "An id that tells this run from earlier ones with the same job name (default: from "
               "the scheduler)",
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
      {"count", "COUNT", "Number of tasks: 4, a range like 2-8, or 2+ for at least 2",
       Store(role.count, ParseTaskCount)},
      {"kind", "KIND", "worker, service or sidecar", Store(role.kind, ParseKind)},
      {"ranked", "", "Give a service's tasks ranks", Store(role.ranked)},
      {"linger", "TIME", "How long a sidecar keeps running after the other tasks (default: 0)",
       Store(role.linger_s, ParseSeconds)},
      {"hosts", "HOSTS", "Which of the job's hosts may run this role (default: any)",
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
    return InvalidArgument(
        "role ", name, " is declared twice",
        name == "worker" ? "; give either -n or --role worker, since -n N means --role worker=N"
                         : "");
  }
  role->declared = true;
  return &*role;
}

}  // namespace muster
