#include "client/agent/host/inherited_variables.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "client/keeper/kernel_files.h"

namespace muster {
namespace {

// Each of these holds a list of interfaces.
constexpr absl::string_view kInterfaceVariables[] = {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME",
                                                     "TP_SOCKET_IFNAME",
                                                     "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME"};
// These name a host's adapters, or their settings, in other ways.
constexpr absl::string_view kAdapterVariables[] = {"NCCL_IB_HCA",
                                                   "NCCL_IB_GID_INDEX",
                                                   "NCCL_TOPO_FILE",
                                                   "NVSHMEM_HCA_LIST",
                                                   "NVSHMEM_IB_GID_INDEX",
                                                   "UCX_NET_DEVICES",
                                                   "FI_TCP_IFACE",
                                                   "FI_SOCKETS_IFACE",
                                                   "FI_VERBS_IFACE",
                                                   "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
                                                   "OMPI_MCA_btl_tcp_if_include",
                                                   "OMPI_MCA_btl_tcp_if_exclude"};

std::pair<std::string, std::string> SplitVariable(absl::string_view entry) {
  return absl::StrSplit(entry, absl::MaxSplits('=', 1));
}

// Gloo and TensorPipe take whole names. NCCL and NVSHMEM take prefixes, or whole names after "=",
// or prefixes to avoid after "^".
bool NamesAnInterface(absl::string_view variable, absl::string_view list,
                      const std::vector<InterfaceAddress>& interfaces) {
  if (list.empty() || absl::StartsWith(list, "^")) return true;
  const bool whole = absl::ConsumePrefix(&list, "=") || absl::StartsWith(variable, "GLOO_") ||
                     absl::StartsWith(variable, "TP_");
  for (const absl::string_view name : absl::StrSplit(list, ',', absl::SkipEmpty())) {
    for (const InterfaceAddress& one : interfaces) {
      if (whole ? one.interface == name : absl::StartsWith(one.interface, name)) return true;
    }
  }
  return false;
}

}  // namespace

Variables OwnVariables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.insert(SplitVariable(*entry));
  return variables;
}

Variables InheritedVariables(const AgentPlan& plan, Variables own,
                             std::vector<InterfaceAddress> (*list_interfaces)(),
                             std::vector<std::string>& notices) {
  for (const Variable& variable : plan.inherited_env()) {
    const std::string& name = variable.name();
    const bool lists_interfaces = std::ranges::count(kInterfaceVariables, name) > 0;
    const bool is_hardware = lists_interfaces || std::ranges::count(kAdapterVariables, name) > 0;
    // srun copies the launcher's environment, so an equal value may not be the host's own.
    if (is_hardware && own.contains(name) && own[name] != variable.value()) continue;
    own[name] = variable.value();
    if (!lists_interfaces || NamesAnInterface(name, variable.value(), list_interfaces())) continue;
    own.erase(name);
    notices.push_back(absl::StrCat("has no interface ", Quoted(variable.value()),
                                   ", so its tasks do not inherit ", name));
  }
  return own;
}

void RestoreVariablesDroppedByShell() {
  // This file holds the environment as the shell received it.
  const std::string block = ReadKernelFile(absl::StrCat("/proc/", getppid(), "/environ"));
  for (const absl::string_view entry : absl::StrSplit(block, '\0', absl::SkipEmpty())) {
    const auto [name, value] = SplitVariable(entry);
    const bool is_identifier =
        std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
    // With a name that is not empty, it fails only for want of memory.
    if (!is_identifier) setenv(name.c_str(), value.c_str(), /*overwrite=*/0);
  }
}

}  // namespace muster
