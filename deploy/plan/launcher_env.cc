#include "deploy/plan/launcher_env.h"

#include <unistd.h>

#include <climits>
#include <filesystem>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/process.h"
#include "base/run_program.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/values.h"

namespace muster {
namespace {

// Users pick devices with these, by numbers that mean something on one host only.
constexpr absl::string_view kDeviceMaskVariables[] = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                                      "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                                                      "ZE_AFFINITY_MASK"};

// A name that ends in '*' is a prefix.
constexpr absl::string_view kUnportableVariables[] = {
    // The host.
    "HOST", "HOSTNAME", "TMPDIR", "TMP", "TEMP",
    // Its container's devices.
    "NVIDIA_VISIBLE_DEVICES",
    // The login.
    "HOME", "USER", "LOGNAME", "SHELL", "MAIL", "SSH_*", "KRB5CCNAME", "XDG_RUNTIME_DIR",
    "XDG_SESSION_*", "XDG_SEAT*", "XDG_VTNR", "DBUS_SESSION_BUS_ADDRESS", "SUDO_*",
    // The shell and its terminal.
    "_", "PWD", "OLDPWD", "SHLVL", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "GPG_TTY", "TMUX",
    "TMUX_PANE", "STY",
    // Whatever started the launcher.
    "MUSTER_*", "SLURM_*", "SLURMD_*", "OMPI_COMM_WORLD_*", "PMI_*", "PMIX_*", "KUBERNETES_*",
    "JOB_COMPLETION_INDEX", "INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET"};

bool IsPortable(absl::string_view name) {
  return absl::c_none_of(kUnportableVariables, [&](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
  });
}

absl::StatusOr<std::string> ShowSlurmJob(const std::string& id) {
  // scontrol gives up by itself on a controller that does not answer, and its error says more.
  ASSIGN_OR_RETURN(ProgramResult result,
                   RunProgram({"scontrol", "--details", "show", "job", id}, absl::Minutes(5)));
  if (result.wait_status == 0) return std::move(result.output);
  return absl::UnavailableError(
      absl::StrCat("it says ", Quoted(absl::StripAsciiWhitespace(result.output))));
}

// Whether `first_process`, which Slurm started, is a batch script. The title of its parent names
// the step, and so does its cgroup, which is still visible where /proc hides other users'
// processes.
bool IsBatchScript(pid_t first_process) {
  // What cannot be read is no evidence.
  const pid_t parent = ParentOfProcess(first_process).value_or(0);
  const std::string title = ReadFile(absl::StrCat("/proc/", parent, "/cmdline")).value_or("");
  return (absl::StartsWith(title, "slurmstepd") && absl::StrContains(title, ".batch")) ||
         absl::StrContains(ReadFile("/proc/self/cgroup").value_or(""), "/step_batch");
}

// sbatch copies its caller's variables into the new job. So a job that was submitted from a step
// has that step's id, and if that was an interactive shell, all its steps have the terminal's port.
void ForgetOtherJobsStep(LauncherEnv& own) {
  const std::optional<int> first_process = own.GetCount("SLURM_TASK_PID");
  if (!first_process) return;
  const auto forget = [&](absl::string_view prefix) {
    std::erase_if(own.variables, [&](const std::string& v) { return absl::StartsWith(v, prefix); });
  };
  if (IsBatchScript(*first_process)) forget("SLURM_STEP_ID=");
  std::error_code error;
  const std::string input =
      std::filesystem::read_symlink(absl::StrCat("/proc/", *first_process, "/fd/0"), error);
  if (!error && !absl::StartsWith(input, "/dev/pts/")) forget("SLURM_PTY_PORT=");
}

}  // namespace

LauncherEnv LauncherEnv::Own() {
  LauncherEnv own;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    own.variables.emplace_back(*variable);
  }
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, sizeof name);  // It cannot fail with a buffer of this size.
  own.hostname = name;
  // The shell's spelling keeps symbolic links, and it is the link, such as /home,
  // that other hosts have too.
  std::error_code error;
  own.cwd = std::string(own.Get("PWD"));
  if (!absl::StartsWith(own.cwd, "/") || !std::filesystem::equivalent(own.cwd, ".", error)) {
    own.cwd = std::filesystem::current_path(error);
  }
  own.show_slurm_job = ShowSlurmJob;
  ForgetOtherJobsStep(own);
  return own;
}

absl::string_view LauncherEnv::Get(absl::string_view name) const {
  for (absl::string_view variable : variables) {
    if (absl::ConsumePrefix(&variable, name) && absl::ConsumePrefix(&variable, "=")) {
      return variable;
    }
  }
  return "";
}

std::optional<int> LauncherEnv::GetCount(absl::string_view name) const {
  const absl::StatusOr<int> count = ParseNumber(Get(name), 0, INT_MAX);
  return count.ok() ? std::optional(*count) : std::nullopt;
}

std::vector<Variable> LauncherEnv::Portable() const {
  std::vector<Variable> portable;
  for (const std::string& text : variables) {
    absl::StatusOr<Variable> variable = ParseVariable(text);
    if (!variable.ok() || absl::c_linear_search(kDeviceMaskVariables, variable->name())) continue;
    if (IsPortable(variable->name())) portable.push_back(*std::move(variable));
  }
  return portable;
}

std::vector<std::string> LauncherEnv::DescribeDroppedMasks(const AgentPlan& plan) const {
  std::vector<std::string> warnings;
  for (const std::string& text : variables) {
    const std::string name = text.substr(0, text.find('='));
    const auto sets_it = [&](const Program& program) {
      return absl::c_any_of(program.env(), [&](const Variable& own) { return own.name() == name; });
    };
    if (!absl::c_linear_search(kDeviceMaskVariables, name)) continue;
    if (absl::c_all_of(plan.programs(), sets_it)) continue;
    warnings.push_back(absl::StrCat(name,
                                    " is not passed to other hosts; to use it there, add --env ",
                                    Printable(ShellQuote(text))));
  }
  return warnings;
}

}  // namespace muster
