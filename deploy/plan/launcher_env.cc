#include "deploy/plan/launcher_env.h"

#include <unistd.h>

#include <climits>
#include <filesystem>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "deploy/plan/values.h"

namespace muster {
namespace {

// A name that ends in '*' is a prefix.
constexpr absl::string_view kUnportableVariables[] = {
    // The host.
    "HOST", "HOSTNAME", "TMPDIR", "TMP", "TEMP",
    // Its devices.
    "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK",
    // The login.
    "HOME", "USER", "LOGNAME", "SHELL", "MAIL", "SSH_*", "KRB5CCNAME", "XDG_RUNTIME_DIR",
    "XDG_SESSION_*", "XDG_SEAT*", "XDG_VTNR", "DBUS_SESSION_BUS_ADDRESS", "SUDO_*",
    // The shell and its terminal.
    "_", "PWD", "OLDPWD", "SHLVL", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "GPG_TTY", "TMUX",
    "TMUX_PANE", "STY",
    // Whatever started the launcher.
    "MUSTER_*", "SLURM_*", "SLURMD_*", "OMPI_COMM_WORLD_*", "PMI_*", "PMIX_*", "KUBERNETES_*",
    "JOB_COMPLETION_INDEX", "INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET"};

// These describe the whole allocation, and scripts read them. srun does not pass them
// on, because the launcher must hide them from it.
constexpr absl::string_view kAllocationVariables[] = {"SLURM_CPUS_PER_TASK", "SLURM_GPUS",
                                                      "SLURM_GPUS_PER_TASK"};

bool IsPortable(absl::string_view name) {
  if (absl::c_linear_search(kAllocationVariables, name)) return true;
  return absl::c_none_of(kUnportableVariables, [&](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
  });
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
    if (variable.ok() && IsPortable(variable->name())) portable.push_back(*std::move(variable));
  }
  return portable;
}

}  // namespace muster
