#include "deploy/plan/nested_launchers.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/command_words.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

// Judges the commands of one role.
class NestedLauncherCheck {
 public:
  // `crowded` says that some host surely runs several of the role's tasks.
  NestedLauncherCheck(int hosts, bool crowded, std::string cwd, const LauncherEnv& environment)
      : hosts_(hosts), crowded_(crowded), cwd_(std::move(cwd)), environment_(environment) {}

  absl::Status CheckWords(const CommandWords& all_words, int depth = 0) const {
    const CommandWords words = WithoutWrappers(all_words);
    if (words.empty()) return absl::OkStatus();
    if (const auto command = LauncherCommand::Parse(words)) return CheckLauncher(*command);
    if (const auto text = ShellTextOf(words)) return CheckShellText(*text, depth);
    const std::string script = ScriptOf(words).value_or(words[0]);
    if (!absl::EndsWith(script, ".sh")) return absl::OkStatus();
    return Annotate(CheckShellText(ReadIfThere(script).value_or(""), depth), Printable(script));
  }

  absl::Status CheckShellText(absl::string_view text, int depth = 0) const {
    // Text that asks for its task's place may start the launcher in one task only.
    const auto mentions = [&](const char* word) { return absl::StrContains(text, word); };
    if (depth > 2 || mentions("RANK") || mentions("MUSTER_") || mentions("{task_index}") ||
        mentions("SLURM_PROCID") || mentions("SLURM_NODEID") ||
        (mentions("{node_rank}") && mentions("exit"))) {
      return absl::OkStatus();
    }
    for (const CommandWords& words : UnconditionalCommands(text)) {
      RETURN_IF_ERROR(CheckWords(words, depth + 1));
    }
    return absl::OkStatus();
  }

 private:
  // A file that cannot be read here may still be on the hosts, so it is not judged.
  std::optional<std::string> ReadIfThere(const std::string& name) const {
    const std::filesystem::path path = std::filesystem::path(cwd_) / name;
    std::error_code unreadable;
    if (!std::filesystem::is_regular_file(path, unreadable)) return std::nullopt;
    absl::StatusOr<std::string> text = ReadFile(path, kMiB);
    return text.ok() ? std::optional(*std::move(text)) : std::nullopt;
  }

  static CommandWords Rewrite(const LauncherCommand& command,
                              std::initializer_list<absl::string_view> dropped,
                              const CommandWords& added = {}) {
    CommandWords words = command.launcher;
    words.insert(words.end(), added.begin(), added.end());
    for (const LauncherCommand::Option& option : command.options) {
      if (absl::c_linear_search(dropped, option.name)) continue;
      words.insert(words.end(), option.words.begin(), option.words.end());
    }
    words.insert(words.end(), command.program.begin(), command.program.end());
    return words;
  }

  // Returns the command that a Python launcher runs in each of its processes.
  static CommandWords WithoutLauncher(const LauncherCommand& command) {
    CommandWords words;
    if (!command.Find("no-python")) words.emplace_back("python");
    if (command.Find("m") || command.Find("module")) words.emplace_back("-m");
    words.insert(words.end(), command.program.begin(), command.program.end());
    return words;
  }

  static absl::Status Refuse(const LauncherCommand& command, absl::string_view why,
                             absl::string_view size, const CommandWords& words) {
    const auto quote = [](std::string* line, const std::string& word) {
      const bool placeholder = absl::StartsWith(word, "{") && !absl::StrContains(word, ' ');
      *line += placeholder ? word : ShellQuote(word);
    };
    return InvalidArgument(
        Printable(absl::StrJoin(command.launcher, " ")), " ", why,
        ". For tasks that are meant to be independent, pass --framework none. For one world, use: ",
        size, " -- ", Printable(absl::StrJoin(words, " ", quote)));
  }

  absl::Status RefuseSeparateWorlds(const LauncherCommand& command, absl::string_view size,
                                    const CommandWords& words) const {
    return Refuse(command,
                  absl::StrCat("would start a separate world on each of the ", hosts_, " hosts"),
                  size, words);
  }

  // `nodes` is the number of nodes that the launcher is told of.
  absl::Status CheckOneOnEachHost(const LauncherCommand& command, const std::string& nodes) const {
    if (!crowded_ || (nodes != "{num_nodes}" && nodes != absl::StrCat(hosts_))) {
      return absl::OkStatus();
    }
    return Refuse(command, "is set up to run once on each host, but a host has several tasks",
                  "--per-host 1", Rewrite(command, {}));
  }

  absl::Status CheckLauncher(const LauncherCommand& command) const {
    // A shell variable there may hold further options.
    if (command.program.empty() || absl::StartsWith(command.program[0], "$")) {
      return absl::OkStatus();
    }
    switch (command.kind) {
      case LauncherCommand::kTorchrun:
        return CheckTorchrun(command);
      case LauncherCommand::kAccelerate:
        return CheckAccelerate(command);
      case LauncherCommand::kDeepSpeed:
        return CheckDeepSpeed(command);
      case LauncherCommand::kMpirun:
        return CheckMpirun(command);
    }
    return absl::OkStatus();
  }

  // Where its options say nothing else, torchrun takes its place from the PET_ variables.
  absl::Status CheckTorchrun(const LauncherCommand& command) const {
    const std::string nodes = command.Find("nnodes").value_or("");
    if (!command.Find("standalone") && nodes != "1" && nodes != "1:1") {
      return CheckOneOnEachHost(command, nodes);
    }
    return RefuseSeparateWorlds(
        command, "--per-host 1",
        Rewrite(command, {"standalone", "nnodes", "node-rank", "master-addr", "master-port",
                          "rdzv-backend", "rdzv-endpoint", "rdzv-id"}));
  }

  // Returns the top-level value of that name in Accelerate's YAML or JSON, or an empty string.
  static std::string AccelerateSetting(absl::string_view config, absl::string_view name) {
    const size_t at = config.find(name);
    if (at == absl::string_view::npos) return "";
    absl::string_view value = config.substr(at + name.size());
    value.remove_prefix(std::min(value.find_first_not_of("\"': "), value.size()));
    return std::string(value.substr(0, value.find_first_not_of("0123456789")));
  }

  absl::Status CheckAccelerate(const LauncherCommand& command) const {
    const std::string hf_home = environment_.Get("HF_HOME").empty()
                                    ? absl::StrCat(environment_.Get("HOME"), "/.cache/huggingface")
                                    : std::string(environment_.Get("HF_HOME"));
    const std::optional<std::string> file = command.Find("config-file");
    const std::optional<std::string> config =
        ReadIfThere(file.value_or(hf_home + "/accelerate/default_config.yaml"));
    if (file && !config && !command.Find("num-machines")) return absl::OkStatus();
    const auto setting = [&](const char* option, const char* key) {
      return command.Find(option).value_or(AccelerateSetting(config.value_or(""), key));
    };
    const std::string machines = setting("num-machines", "num_machines");
    const std::string processes = setting("num-processes", "num_processes");
    if (!machines.empty() && machines != "1") return CheckOneOnEachHost(command, machines);
    // A single process keeps the task's own rank.
    if (processes == "1") return absl::OkStatus();
    int each = 0;
    if (!absl::SimpleAtoi(processes, &each)) {
      return RefuseSeparateWorlds(command, "--per-host gpu", WithoutLauncher(command));
    }
    return RefuseSeparateWorlds(
        command, "--per-host 1",
        Rewrite(command,
                {"num-processes", "num-machines", "machine-rank", "main-process-ip",
                 "main-process-port"},
                {"--num_processes", absl::StrCat(int64_t{each} * hosts_), "--num_machines",
                 "{num_nodes}", "--machine_rank", "{node_rank}", "--main_process_ip",
                 "{master_addr}", "--main_process_port", "{master_port}"}));
  }

  absl::Status CheckDeepSpeed(const LauncherCommand& command) const {
    if (command.Find("no-ssh")) return CheckOneOnEachHost(command, "{num_nodes}");
    if (command.Find("hostfile") || command.Find("H")) {
      return RefuseSeparateWorlds(command, "-n 1", Rewrite(command, {}));
    }
    const std::string each = command.Find("num-gpus").value_or("gpu");
    return RefuseSeparateWorlds(command, "--per-host " + Printable(each), WithoutLauncher(command));
  }

  absl::Status CheckMpirun(const LauncherCommand& command) const {
    for (const char* name : {"H", "host", "hosts", "f", "hostfile", "machinefile"}) {
      if (command.Find(name)) return RefuseSeparateWorlds(command, "-n 1", Rewrite(command, {}));
    }
    const std::string each = command.Find("n").value_or(command.Find("np").value_or("1"));
    return RefuseSeparateWorlds(command, "--per-host " + Printable(each), command.program);
  }

  const int hosts_;
  const bool crowded_;
  const std::string cwd_;
  const LauncherEnv& environment_;
};

absl::Status CheckLaunchersOfRoles(const AgentPlan& plan, int hosts, bool crowded,
                                   const LauncherEnv& environment) {
  if (plan.frameworks().empty()) return absl::OkStatus();
  for (const Program& program : plan.programs()) {
    const int place = FindRole(plan.shape(), program.role());
    if (place < 0) continue;
    const v1::Role& role = plan.shape().roles(place);
    int own_hosts = role.hosts().empty() ? hosts : std::min(hosts, role.hosts_size());
    if (role.count() > 0) own_hosts = std::min(own_hosts, role.count());
    if (!IsRanked(role) || own_hosts < 2) continue;
    const bool surely_crowded =
        role.count() > 0 ? role.count() > own_hosts : crowded && plan.shape().roles_size() == 1;
    // A task that has devices of its own counts as a node.
    const NestedLauncherCheck check(own_hosts, surely_crowded && role.resources().devices() == 0,
                                    program.cwd().empty() ? environment.cwd : program.cwd(),
                                    environment);
    RETURN_IF_ERROR(check.CheckWords({program.argv().begin(), program.argv().end()}));
    RETURN_IF_ERROR(check.CheckShellText(program.shell_command()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNestedLaunchers(const Plan& plan, const LauncherEnv& environment) {
  const auto active = absl::c_count_if(plan.hosts, [](auto& host) { return !host.spare; });
  const bool crowded = absl::c_any_of(plan.hosts, [](const PlannedHost& host) {
    return host.slot_per_gpu || (host.slots > 1 && !host.trim_slots);
  });
  int hosts = static_cast<int>(active);
  if (plan.shape().max_nodes() > 0) hosts = std::min(hosts, plan.shape().max_nodes());
  return CheckLaunchersOfRoles(plan.common, hosts, crowded, environment);
}

absl::Status CheckNestedLaunchers(const AgentPlan& plan, const LauncherEnv& environment) {
  // A join that claims its tasks may have a command that no other join has.
  if (absl::c_any_of(plan.slots(), [](auto& slot) { return !slot.role().empty(); })) {
    return absl::OkStatus();
  }
  // Joins of one group may all be on one host, and only Slurm says whether they are.
  const int joins = plan.shape().max_nodes();
  const int hosts = plan.node_group().empty()
                        ? joins
                        : std::min(joins, environment.GetCount("SLURM_STEP_NUM_NODES").value_or(1));
  const bool crowded = joins > hosts || plan.slots_size() > 1 || plan.slot_per_gpu();
  return CheckLaunchersOfRoles(plan, hosts, crowded, environment);
}

}  // namespace muster
