#include "deploy/launch/examination.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/getenv.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/host/inventory.h"
#include "client/agent/host/network.h"
#include "client/agent/host/ports.h"
#include "deploy/launch/route.h"
#include "deploy/launch/sockets.h"

namespace muster {
namespace {

constexpr absl::Duration kPeerPatience = absl::Seconds(3);

// What must stay open for the peers to try.
struct OpenPort {
  HeldPort held;
  Fd listener;
};

absl::StatusOr<OpenPort> ExamineNetwork(const Orders& orders, absl::Duration round_trip,
                                        Findings& findings) {
  const AgentPlan& plan = orders.plan();
  const ServerRoute& route = orders.route();
  const Whereabouts here = Whereabouts::Here();
  const std::vector<std::string> candidates = here.Candidates(route);
  const std::optional<std::string> server = FindServerHost(candidates, route.port(), round_trip);
  findings.set_tunnelled(!server);
  if (!candidates.empty()) findings.set_server_host(server.value_or(candidates.front()));
  findings.set_host(server ? RouteToServer(JoinHostPort(*server, route.port())).source
                           : here.AddressForPeers());
  if (!plan.iface().empty()) {
    ASSIGN_OR_RETURN(*findings.mutable_host(), PickAddress(InterfaceAddresses(), plan.iface()));
  }
  ASSIGN_OR_RETURN(HeldPort held, HeldPort::Reserve(plan.first_port(), plan.last_port()));
  ASSIGN_OR_RETURN(Fd listener, ListenOnPort(held.port()));
  findings.set_port(held.port());
  return OpenPort{std::move(held), std::move(listener)};
}

void SetVariables(const google::protobuf::RepeatedPtrField<Variable>& variables) {
  for (const Variable& each : variables) setenv(each.name().c_str(), each.value().c_str(), 1);
}

absl::Status FindProgram(const std::string& name) {
  const auto runs = [](const std::string& path) {
    std::error_code ignored;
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

void ExamineProgram(const Program& program, Findings& findings) {
  SetVariables(program.env());
  if (!program.cwd().empty() && chdir(program.cwd().c_str()) != 0) {
    findings.set_directory_error(
        std::string(ErrnoError("cannot enter ", Quoted(program.cwd())).message()));
    return;
  }
  // Init commands may make the program, or change the PATH.
  if (program.argv().empty() || !program.init().empty()) return;
  findings.set_has_command(true);
  const absl::Status found = FindProgram(program.argv(0));
  if (!found.ok()) findings.set_command_error(std::string(found.message()));
}

void ExamineLimits(Findings& findings) {
  const auto soft_limit = [](auto resource) {
    rlimit limit{};
    getrlimit(resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? -1 : static_cast<int64_t>(limit.rlim_cur);
  };
  findings.set_open_files(soft_limit(RLIMIT_NOFILE));
  findings.set_locked_memory(soft_limit(RLIMIT_MEMLOCK));
  findings.set_has_infiniband(access("/dev/infiniband", F_OK) == 0);
}

void ExamineGpus(Findings& findings) {
  const absl::StatusOr<std::vector<Gpu>> gpus = ListGpus(std::getenv("CUDA_VISIBLE_DEVICES"));
  if (!gpus.ok()) {
    findings.set_gpu_error(Printable(gpus.status().message()));
    return;
  }
  for (const Gpu& gpu : *gpus) {
    findings.add_gpus(gpu.device.model());
    if (!gpu.device.busy().empty()) findings.set_busy_gpus(findings.busy_gpus() + 1);
  }
}

Peers Unreachable(const Peers& peers) {
  const std::vector<std::string> addresses(peers.addresses().begin(), peers.addresses().end());
  const std::vector<bool> open = Knock(addresses, kPeerPatience);
  Peers closed;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (!open[i]) closed.add_addresses(addresses[i]);
  }
  return closed;
}

}  // namespace

int ExamineHost(const Orders& orders, LauncherLink& link) {
  link.Send(FrameKind::kClock, absl::StrCat(absl::ToUnixMicros(absl::Now())));
  Findings findings;
  const absl::StatusOr<OpenPort> port = ExamineNetwork(orders, link.round_trip(), findings);
  findings.set_network_error(Printable(port.status().message()));
  SetVariables(orders.plan().inherited_env());
  for (const Program& program : orders.plan().programs()) ExamineProgram(program, findings);
  ExamineLimits(findings);
  ExamineGpus(findings);
  link.Send(FrameKind::kFindings, findings.SerializeAsString());

  for (Peers peers;;) {
    const absl::StatusOr<std::string> bytes = link.Await(FrameKind::kPeers);
    if (!bytes.ok() || !peers.ParseFromString(*bytes)) return 0;
    link.Send(FrameKind::kPeers, Unreachable(peers).SerializeAsString());
  }
}

}  // namespace muster
