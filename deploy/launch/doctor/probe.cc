#include "deploy/launch/doctor/probe.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/getenv.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/host/inventory.h"
#include "client/agent/host/ports.h"
#include "deploy/launch/route/choose_route.h"
#include "deploy/launch/route/peer_endpoint.h"
#include "deploy/launch/route/probe_ports.h"
#include "deploy/plan/command_words.h"

namespace muster {
namespace {

// The ports that the peers try: one that is reserved as a task's is, and an ephemeral one.
struct OpenPorts {
  HeldPort held;
  Fd task_listener;
  Fd ephemeral_listener;
};

absl::StatusOr<OpenPorts> ProbeNetwork(const LaunchRequest& request, absl::Duration round_trip,
                                       HostFindings& findings) {
  const AgentPlan& plan = request.plan();
  const ChosenRoute route = ChooseRoute(request.route(), round_trip);
  findings.set_tunnelled(!route.direct);
  PeerEndpoint& endpoint = *findings.mutable_endpoint();
  endpoint.set_server_host(route.server_host);
  ASSIGN_OR_RETURN(*endpoint.mutable_host(),
                   AdvertisedHost(plan.iface(), route, request.route().port()));
  ASSIGN_OR_RETURN(HeldPort held, HeldPort::Reserve(plan.first_port(), plan.last_port()));
  ASSIGN_OR_RETURN(Fd listener, Listen(BindEveryAddress(held.port(), /*reuse_address=*/true)));
  ASSIGN_OR_RETURN(Fd ephemeral, ListenForPeers(endpoint));
  findings.set_task_port(held.port());
  return OpenPorts{std::move(held), std::move(listener), std::move(ephemeral)};
}

void SetVariables(const google::protobuf::RepeatedPtrField<Variable>& variables) {
  for (const Variable& each : variables) setenv(each.name().c_str(), each.value().c_str(), 1);
}

absl::Status FindProgram(const std::string& name) {
  const auto runs = [](const std::string& path) {
    std::error_code ignored;  // access() has already failed for a path that cannot be read.
    return access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path, ignored);
  };
  if (absl::StrContains(name, '/')) {
    return runs(name) ? absl::OkStatus() : ErrnoError("cannot run ", Quoted(name));
  }
  for (const absl::string_view directory : absl::StrSplit(GetEnv("PATH"), ':')) {
    if (runs(absl::StrCat(directory.empty() ? "." : directory, "/", name))) return absl::OkStatus();
  }
  return absl::NotFoundError(absl::StrCat(Quoted(name), " is not on the PATH"));
}

// Looks for the script that an interpreter or a launcher is given.
absl::Status FindScript(const CommandWords& all_words) {
  const auto moves = [](const std::string& word) {
    return word == "-C" || absl::StartsWith(word, "--chdir") ||
           absl::StartsWith(word, "--directory") || absl::StartsWith(word, "--cwd");
  };
  if (std::ranges::any_of(all_words, moves)) return absl::OkStatus();
  const CommandWords words = WithoutWrappers(all_words);
  if (const std::optional<std::string> text = ShellTextOf(words)) {
    // Any earlier command may make a later one's script.
    const std::vector<CommandWords> commands = UnconditionalCommands(*text);
    const bool begins_the_text = !commands.empty() && absl::StartsWith(*text, commands[0][0]);
    return begins_the_text ? FindScript(commands[0]) : absl::OkStatus();
  }
  const std::optional<std::string> script = ScriptOf(words);
  // A placeholder, or what a shell would expand, is not yet a file's name.
  if (!script || script->find_first_of("{$`~*?<>(") != std::string::npos) return absl::OkStatus();
  if (access(script->c_str(), R_OK) == 0) return absl::OkStatus();
  const absl::Status missing = ErrnoError("cannot read ", Quoted(*script));
  // A shell also looks for its script on the PATH.
  return absl::EndsWith(words[0], "sh") && FindProgram(*script).ok() ? absl::OkStatus() : missing;
}

void ProbeProgram(const Program& program, HostFindings& findings) {
  SetVariables(program.env());
  if (!program.cwd().empty() && chdir(program.cwd().c_str()) != 0) {
    findings.set_directory_error(
        std::string(ErrnoError("cannot enter ", Quoted(program.cwd())).message()));
    return;
  }
  // Init commands may make the program, or change the PATH.
  if (!program.init().empty()) return;
  const absl::Status script = FindScript(
      program.argv().empty() ? CommandWords{"sh", "-c", program.shell_command()}
                             : CommandWords(program.argv().begin(), program.argv().end()));
  if (!script.ok()) findings.set_script_error(std::string(script.message()));
  if (program.argv().empty()) return;
  findings.set_has_command(true);
  const absl::Status found = FindProgram(program.argv(0));
  if (!found.ok()) findings.set_command_error(std::string(found.message()));
}

void ProbeLimits(HostFindings& findings) {
  const auto soft_limit = [](auto resource) {
    rlimit limit{};
    getrlimit(resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? -1 : static_cast<int64_t>(limit.rlim_cur);
  };
  findings.set_open_files(soft_limit(RLIMIT_NOFILE));
  findings.set_locked_memory(soft_limit(RLIMIT_MEMLOCK));
  findings.set_has_infiniband(access("/dev/infiniband", F_OK) == 0);
}

void ProbeGpus(HostFindings& findings) {
  const absl::StatusOr<std::vector<Gpu>> gpus = ListGpus(std::getenv("CUDA_VISIBLE_DEVICES"));
  if (!gpus.ok()) {
    findings.set_gpu_error(Printable(gpus.status().message()));
    return;
  }
  for (const Gpu& gpu : *gpus) {
    findings.add_gpus(gpu.device.model());
    if (gpu.unusable && findings.gpu_error().empty()) findings.set_gpu_error(gpu.DescribeUse());
    if (!gpu.device.busy().empty()) findings.set_busy_gpus(findings.busy_gpus() + 1);
  }
}

PeerAddresses Unreachable(const PeerAddresses& peers) {
  const std::vector<std::string> addresses(peers.addresses().begin(), peers.addresses().end());
  const std::vector<bool> open = ProbePorts(addresses, kPeerTimeout);
  PeerAddresses closed;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (!open[i]) closed.add_addresses(addresses[i]);
  }
  return closed;
}

}  // namespace

int ProbeHost(const LaunchRequest& request, absl::Duration round_trip, LauncherLink& link) {
  AgentMessage message;
  ProbeMessage& probe = *message.mutable_probe();
  probe.set_clock_micros(absl::ToUnixMicros(absl::Now()));
  link.Send(message);

  HostFindings& findings = *probe.mutable_findings();
  const absl::StatusOr<OpenPorts> port = ProbeNetwork(request, round_trip, findings);
  findings.set_network_error(Printable(port.status().message()));
  SetVariables(request.plan().inherited_env());
  for (const Program& program : request.plan().programs()) ProbeProgram(program, findings);
  ProbeLimits(findings);
  ProbeGpus(findings);
  link.Send(message);

  while (const std::optional<LauncherMessage> question = link.Receive()) {
    *probe.mutable_unreachable_peers() = Unreachable(question->probe_peers());
    link.Send(message);
  }
  return 0;
}

}  // namespace muster
