#include "deploy/launch/agent/launched_agent.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/address.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/units.h"
#include "client/agent/agent.h"
#include "client/agent/host/inherited_variables.h"
#include "client/keeper/leftovers.h"
#include "deploy/code/agent_code.h"
#include "deploy/launch/agent/launcher_link.h"
#include "deploy/launch/doctor/probe.h"
#include "deploy/launch/exec/remote_command.h"
#include "deploy/launch/hosts/survey_host.h"
#include "deploy/launch/route/choose_route.h"
#include "deploy/launch/route/peer_endpoint.h"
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

// Points the plan's ticket at the server if this host can connect to it, and else at a tunnel.
absl::Status ApplyRoute(const ServerRoute& route, const ChosenRoute& chosen, LauncherLink& link,
                        AgentPlan& plan) {
  if (chosen.direct) {
    return SetTicket(plan, route.direct_ticket(), JoinHostPort(chosen.server_host, route.port()));
  }
  AgentMessage message;
  message.set_needs_tunnel(true);
  link.Send(message);
  plan.set_advertise_host(chosen.advertise_host);
  plan.set_server_host(chosen.server_host);
  ASSIGN_OR_RETURN(const std::string address, link.OpenTunnel());
  return SetTicket(plan, route.tunnel_ticket(), address);
}

absl::Status OfferPeerCheck(const LaunchRequest& request, const ChosenRoute& chosen,
                            LauncherLink& link) {
  PeerEndpoint endpoint;
  ASSIGN_OR_RETURN(*endpoint.mutable_host(),
                   AdvertisedHost(request.plan().iface(), chosen, request.route().port()));
  endpoint.set_server_host(chosen.server_host);
  return Annotate(link.JoinPeerCheck(std::move(endpoint)), "cannot listen for peers");
}

// Returns the status to exit with.
int RunLaunchedAgent(const LaunchRequest& request, absl::Duration round_trip, LauncherLink& link) {
  prctl(PR_SET_NAME, "muster-agent");
  bool registered = false;
  AgentOptions options;
  options.on_registered = [&](const v1::RegisterResponse&) { registered = true; };
  options.on_notice = [&link](const std::string& text) {
    AgentMessage message;
    message.set_notice(text);
    link.Send(message);
  };
  options.set_stop_handler = std::bind_front(&LauncherLink::SetStopHandler, &link);
  // It lives until the process exits: see its header.
  static auto* const code =
      new AgentCode(request.plan(), request.code(), [&link](CodeMessage step) {
        AgentMessage message;
        *message.mutable_code() = std::move(step);
        link.Send(message);
      });
  options.on_task_start = std::bind_front(&AgentCode::OnAttempt, code);
  bool job_ended = false;
  options.on_job_end = [&] { job_ended = true; };
  options.gate = [&](AgentPlan& plan) -> absl::Status {
    std::string own_host;
    if (request.has_route()) {
      const ChosenRoute chosen = ChooseRoute(request.route(), round_trip);
      RETURN_IF_ERROR(ApplyRoute(request.route(), chosen, link, plan));
      if (request.check_peers()) LOG_IF_ERROR(OfferPeerCheck(request, chosen, link));
      // The agent reports an --iface that the host lacks.
      if (request.code().has_snapshot()) {
        own_host = AdvertisedHost(plan.iface(), chosen, request.route().port()).value_or("");
      }
    }
    link.Serve(std::bind_front(&AgentCode::OnMessage, code));
    return code->Prepare(own_host);
  };
  const absl::StatusOr<v1::Verdict> result = RunAgent(request.plan(), options);
  code->Finish(job_ended);
  const std::string outcome(result.ok() ? result->summary() : result.status().message());
  VLOG(1) << "the agent has ended: " << outcome;
  if (result.ok() && registered && result->cause() != v1::Verdict::SERVER_LOST) return 0;
  // The alarm ends the process if the connection to the launcher hangs.
  alarm(5);
  AgentMessage message;
  message.set_error(outcome);
  link.Send(message);
  return kExitGaveUp;
}

}  // namespace

void RunLocalAgent(const LaunchRequest& request, int fd) {
  SetDiagnosticsSource("agent " + request.plan().host_name());
  LauncherLink link(fd, fd);
  _exit(RunLaunchedAgent(request, absl::ZeroDuration(), link));
}

void RunRemoteAgent() {
  // The agent outlives its connection.
  signal(SIGHUP, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
  RestoreVariablesDroppedByShell();
  LauncherLink link(STDIN_FILENO, STDOUT_FILENO);
  AgentMessage hello;
  hello.set_hello(true);
  const absl::Time sent_at = MonotonicNow();
  link.Send(hello);
  const std::optional<LauncherMessage> answer = link.Receive();
  if (!answer || !answer->has_launch()) _exit(kExitGaveUp);
  const absl::Duration round_trip = MonotonicNow() - sent_at;
  const LaunchRequest& request = answer->launch();
  SetDiagnosticsSource("agent " + request.plan().host_name());
  VLOG(1) << "the launcher answered in " << HumanDuration(round_trip);
  if (request.has_exec()) RunRemoteCommand(request, link);
  if (request.survey_only()) {
    AgentMessage message;
    *message.mutable_survey() = SurveyHost(request.plan());
    link.Send(message);
    _exit(0);
  }
  // An earlier login to this host may have started an agent of this job.
  if (request.plan().login() > 0) KillLeftovers(request.plan().job());
  _exit(request.probe_only() ? ProbeHost(request, round_trip, link)
                             : RunLaunchedAgent(request, round_trip, link));
}

}  // namespace muster
