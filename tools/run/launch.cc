#include "tools/run/launch.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/random_id.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/launch/children.h"
#include "proto/shape.h"
#include "service/storage/state_dir.h"

namespace muster {
namespace {

bool StdinIsNull() {
  struct stat input {};
  return fstat(STDIN_FILENO, &input) != 0 ||
         (S_ISCHR(input.st_mode) && input.st_rdev == makedev(1, 3));
}

// Whether the server can place the tasks without hearing from any host.
bool NeedsNoAgents(const v1::CreateJobRequest& job) {
  return job.policy().dry_run() && !WantsResources(job.shape()) &&
         std::ranges::all_of(job.hosts(), [](const auto& host) { return host.slots() > 0; });
}

absl::Status UseStandingServer(Launch& launch) {
  const std::string& path = launch.request.ticket_path;
  absl::StatusOr<Ticket> ticket = ReadTicket(path);
  if (!ticket.ok()) return InvalidArgument("--ticket: ", ticket.status().message());
  launch.ticket = *ticket;
  // Tasks get a ticket for this job alone, unless it is narrow already.
  launch.access =
      ServerAccess::Standing(Narrow(*ticket, {.job = launch.job.id()}).value_or(*ticket),
                             launch.request.plan.HasRemoteHosts());
  launch.reference.options = "--ticket " + ShellQuote(path);
  return absl::OkStatus();
}

absl::Status EmbedServer(Launch& launch) {
  const std::string& chosen = launch.request.state_dir;
  ASSIGN_OR_RETURN(const StateDir state, StateDir::Make(chosen));
  const bool tcp = launch.request.plan.HasRemoteHosts();
  ASSIGN_OR_RETURN(launch.server, Server::Embedded(state, {.job = launch.job, .tcp = tcp}));
  const Server& server = *launch.server;
  launch.ticket = server.ticket();
  launch.access = ServerAccess::Embedded(
      server.ticket(), tcp ? server.TcpTicket("127.0.0.1") : Ticket(), server.port());
  launch.job_dir = server.state().JobDir(launch.job.id());
  if (!chosen.empty()) launch.reference.options = "--state-dir " + ShellQuote(chosen);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Launch> Launch::Prepare(RunRequest request) {
  Launch launch = {.request = std::move(request)};
  Plan& plan = launch.request.plan;
  if (StdinIsNull()) plan.common.mutable_policy()->clear_stdin_task();
  launch.job = plan.MakeCreateJobRequest();
  launch.job.set_id(RandomId(/*bytes=*/6));
  launch.job.set_launcher_id(RandomId());
  if (NeedsNoAgents(launch.job)) plan.hosts.clear();
  if (plan.HasRemoteHosts()) RETURN_IF_ERROR(Children::CheckRoom(plan.hosts.size()));
  if (!plan.policy().dry_run()) launch.reference.job = launch.job.id();
  launch.request.logs.set_job(launch.job.id());
  launch.request.logs.set_follow(true);
  RETURN_IF_ERROR(launch.request.ticket_path.empty() ? EmbedServer(launch)
                                                     : UseStandingServer(launch));
  return launch;
}

Client Launch::Connect() const {
  return Client(ticket, {.job = job.id(), .patience = ReconnectWindow()});
}

absl::Duration Launch::ReconnectWindow() const {
  const double seconds = request.plan.common.reconnect_window_s();
  return seconds > 0 ? absl::Seconds(seconds) : absl::Minutes(5);
}

absl::Duration Launch::Grace() const { return absl::Seconds(WithDefaults(job.policy()).grace_s()); }

}  // namespace muster
