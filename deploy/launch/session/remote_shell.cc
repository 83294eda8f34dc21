#include "deploy/launch/session/remote_shell.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace muster {
namespace {

using Words = std::vector<std::string>;

// The $0 of the shell that runs the user's line, with which that shell's errors begin.
constexpr char kUserCommandName[] = "--ssh-command";

void AppendWords(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// The checking of host keys is left as the user has configured it: where ssh would
// ask, BatchMode makes it refuse.
Words SshOptions() {
  Words words = {"-a", "-x", "-T"};
  for (const char* option : {
           "BatchMode=yes",
           // Without banners and chatter, the last lines give the reason for a failure.
           "LogLevel=ERROR",
           "ConnectTimeout=60",
           // A firewall must not forget a connection that is silent for days.
           "ServerAliveInterval=30",
           // A tunnel must outlast an outage as long as the default --reconnect-window.
           "ServerAliveCountMax=10",
           // A master connection is used if there is one. Becoming one would tie the
           // user's other logins to this job.
           "ControlMaster=no",
           // These undo settings that are meant for the user's interactive logins.
           "ClearAllForwardings=yes",
           "PermitLocalCommand=no",
           "RemoteCommand=none",
       }) {
    AppendWords(words, {"-o", option});
  }
  return words;
}

Words LoginOptions(const Host& host) {
  Words words;
  if (!host.user.empty()) AppendWords(words, {"-l", host.user});
  if (host.port != 0) AppendWords(words, {"-p", absl::StrCat(host.port)});
  if (!host.gateways.empty()) AppendWords(words, {"-J", host.gateways});
  return words;
}

Invocation SshShell(const std::string& command, const Host& host) {
  const absl::string_view program = *absl::StrSplit(command, ' ').begin();
  const bool names_host = absl::StrContains(command, "{host}");
  const bool openssh =
      !names_host && (command.empty() || program == "ssh" || absl::EndsWith(program, "/ssh"));
  // A jump host's ssh gets none of the options, and might open a dialog.
  Invocation shell = {.argv = {"ssh"}, .env = {"SSH_ASKPASS_REQUIRE=never"}};
  if (!command.empty()) {
    const std::string line = absl::StrReplaceAll(command, {{"{host}", ShellQuote(host.name)},
                                                           {"{user}", ShellQuote(host.user)},
                                                           {"{port}", absl::StrCat(host.port)}});
    shell.argv = {"/bin/sh", "-c", absl::StrCat("exec ", line, " \"$@\""), kUserCommandName};
  }
  if (openssh) AppendWords(shell.argv, SshOptions());
  if (!names_host) {
    AppendWords(shell.argv, LoginOptions(host));
    shell.argv.push_back(host.name);
  }
  // Other transports may run their words with no shell, and so with no `exec`.
  shell.argv.emplace_back(openssh ? "exec /bin/sh" : "/bin/sh");
  return shell;
}

// srun reads these as options. They come from the job's request or from an enclosing step. They
// would cut the step down to one task's share, ask one node for the whole job's GPUs, conflict with
// Muster's options, or come between the launcher and the shell.
constexpr absl::string_view kSrunOptionVariables[] = {
    // Nodes and tasks.
    "SLURM_JOB_NODELIST", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS", "SLURM_NPROCS",
    "SLURM_NTASKS_PER_NODE", "SLURM_NTASKS_PER_CORE", "SLURM_DISTRIBUTION", "SLURM_HOSTFILE",
    // CPUs and memory.
    "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPU_BIND", "SLURM_HINT", "SLURM_EXACT",
    "SLURM_EXCLUSIVE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE",
    // GPUs.
    "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK",
    "SLURM_CPUS_PER_GPU", "SLURM_MEM_PER_GPU", "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES",
    "SLURM_TRES_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_GRES", "SLURM_STEP_GRES",
    // Input and output.
    "SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE", "SRUN_INPUT", "SRUN_OUTPUT", "SRUN_ERROR"};

// Starts one step that has all of the job's CPUs, memory and GPUs on the node.
Invocation SrunShell(const PlannedHost& host) {
  Invocation shell = {.argv = {"srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1",
                               "--nodelist=" + host.name, "--overlap", "--whole", "--cpu-bind=none",
                               "--mpi=none", "--export=ALL", "--quiet", "--job-name=muster"},
                      // When srun dies its step gets SIGKILL, and no finalizer would run.
                      .safe_to_kill = false};
  // slurmctld gives a step that names no GPUs the job's request, such as one for each task.
  if (!host.slurm.gres.empty()) shell.argv.push_back("--gres=" + host.slurm.gres);
  if (!host.slurm.unlike_nodes.empty()) {
    shell.argv.push_back("--exclude=" + host.slurm.unlike_nodes);
  }
  const std::optional<int> group = host.slurm.het_group;
  if (group) {
    shell.argv.push_back(absl::StrCat("--het-group=", *group));
  } else {
    shell.env.emplace_back("SLURM_HET_SIZE");
  }
  shell.argv.emplace_back("/bin/sh");
  for (const absl::string_view name : kSrunOptionVariables) {
    // srun reads the first component's variables in a job that has no components, too.
    AppendWords(shell.env, {std::string(name), absl::StrCat(name, "_HET_GROUP_", group.value_or(0)),
                            absl::StrCat(name, "_PACK_GROUP_", group.value_or(0))});
  }
  return shell;
}

bool MentionsAny(absl::string_view text, std::initializer_list<absl::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return absl::StrContains(text, phrase); });
}

std::string NextStepForSsh(const Host& host, absl::string_view errors) {
  Words words = LoginOptions(host);
  words.push_back(host.name);
  for (std::string& word : words) word = ShellQuote(word);
  const std::string login = absl::StrJoin(words, " ");
  if (absl::StrContains(errors, "Host key verification failed")) {
    return absl::StrCat("run 'ssh ", login, "' once, and check its key");
  }
  if (absl::StrContains(errors, "Permission denied (")) {
    return absl::StrCat(
        "Muster never asks for a password: load a key with ssh-add, or install one "
        "with 'ssh-copy-id ",
        login, "'");
  }
  if (absl::StrContains(errors, "Could not resolve hostname")) {
    return "check the name, or give the host's address";
  }
  if (absl::StrContains(errors, "ssh: connect to host")) {
    return "check that the host is up and runs sshd, or leave it out with --exclude";
  }
  return absl::StrContains(errors, "cannot run 'ssh'") ? "install OpenSSH's client" : "";
}

}  // namespace

Invocation RemoteShell(const LaunchSettings& settings, const PlannedHost& host) {
  if (host.local) return {.argv = {"/bin/sh"}};
  return settings.use_srun ? SrunShell(host) : SshShell(settings.ssh_command, host);
}

std::string DescribeRemoteShell(const Invocation& shell) {
  Words words = shell.argv;
  if (words.size() > 3 && words[3] == kUserCommandName) {
    const Words line = absl::StrSplit(words[2], ' ', absl::SkipEmpty());
    words.erase(words.begin(), words.begin() + 3);
    // The line begins with `exec`.
    words[0] = line[1] + " [rest of --ssh-command]";
  }
  return absl::StrJoin(words, " ");
}

std::optional<absl::Duration> RetryDelay(absl::string_view errors, int tries) {
  // Behind a jump host, each of these also reads as a closed connection.
  if (MentionsAny(errors, {"Permission denied", "verification failed", "Could not resolve",
                           "open failed", "forwarding failed"})) {
    return std::nullopt;
  }
  int most_tries = 1;
  if (absl::StrContains(errors, "Connection refused")) {
    // That is enough for an sshd that restarts. One that is off should be reported at once.
    most_tries = 3;
  } else if (MentionsAny(errors, {"_exchange_identification", "Connection reset by",
                                  "Connection closed by"})) {
    // This is how sshd turns away connections past its MaxStartups.
    most_tries = 10;
  }
  if (tries >= most_tries) return std::nullopt;
  return std::min(absl::Milliseconds(50 << tries), absl::Seconds(2));
}

std::string ExplainShellFailure(const Host& host, absl::string_view errors, int status) {
  constexpr size_t kMostLines = 3;
  Words lines = absl::StrSplit(errors, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  if (lines.size() > kMostLines) lines.erase(lines.begin(), lines.end() - kMostLines);
  if (lines.empty()) return absl::StrCat("the remote shell ", DescribeShellStatus(status));
  for (std::string& line : lines) line = Printable(absl::StripSuffix(line, "."));
  if (std::string step = NextStepForSsh(host, errors); !step.empty()) lines.push_back(step);
  return absl::StrJoin(lines, "; ");
}

}  // namespace muster
