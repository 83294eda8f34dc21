#include "deploy/launch/launched_agent.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/status.h"
#include "client/agent/agent.h"
#include "deploy/launch/examination.h"
#include "deploy/launch/route.h"
#include "proto/limits.h"
#include "proto/ticket.h"

namespace muster {
namespace {

absl::Status SetTicket(AgentPlan& plan, const std::string& line, const std::string& address) {
  ASSIGN_OR_RETURN(Ticket ticket, ParseTicket(line));
  ticket.address = address;
  plan.set_ticket(FormatTicket(ticket));
  return absl::OkStatus();
}

absl::Status FollowRoute(const ServerRoute& route, LauncherLink& link, AgentPlan& plan) {
  const Whereabouts here = Whereabouts::Here();
  const std::vector<std::string> candidates = here.Candidates(route);
  if (const std::optional<std::string> host =
          FindServerHost(candidates, route.port(), link.round_trip())) {
    return SetTicket(plan, route.direct_ticket(), JoinHostPort(*host, route.port()));
  }
  link.Send(FrameKind::kTunnelled);
  plan.set_advertise_host(here.AddressForPeers());
  if (!candidates.empty()) plan.set_server_host(candidates.front());
  ASSIGN_OR_RETURN(const std::string address, link.StartTunnel());
  return SetTicket(plan, route.tunnel_ticket(), address);
}

}  // namespace

int RunLaunchedAgent(const Orders& orders, LauncherLink& link) {
  prctl(PR_SET_NAME, "muster-agent");
  bool registered = false;
  AgentOptions options;
  options.on_registered = [&](const v1::RegisterResponse&) { registered = true; };
  options.on_notice = [&link](const std::string& text) { link.Send(FrameKind::kNotice, text); };
  if (orders.has_route()) {
    options.gate = [&](AgentPlan& plan) { return FollowRoute(orders.route(), link, plan); };
  }
  const absl::StatusOr<v1::Verdict> result = RunAgent(orders.plan(), options);
  if (result.ok() && registered && result->cause() != v1::Verdict::SERVER_LOST) return 0;
  // A connection that hangs must not keep the agent.
  alarm(5);
  link.Send(FrameKind::kError, result.ok() ? result->summary() : result.status().message());
  return kExitGaveUp;
}

void ServeLauncher() {
  // The agent outlives its connection.
  signal(SIGHUP, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
  LauncherLink link(STDIN_FILENO, STDOUT_FILENO);
  Orders orders;
  const absl::StatusOr<std::string> bytes = link.Greet();
  if (!bytes.ok() || !orders.ParseFromString(*bytes)) _exit(kExitGaveUp);
  _exit(orders.examine() ? ExamineHost(orders, link) : RunLaunchedAgent(orders, link));
}

}  // namespace muster
