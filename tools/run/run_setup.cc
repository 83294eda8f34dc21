#include "tools/run/run_setup.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/console.h"
#include "base/random_id.h"
#include "base/signal_reader.h"
#include "base/status.h"
#include "base/text.h"
#include "base/user.h"
#include "client/signal_policy.h"
#include "deploy/launch/session/child_processes.h"
#include "proto/policy.h"
#include "proto/shape.h"
#include "service/storage/state_dir.h"
#include "tools/run/server_memory.h"

namespace muster {
namespace {

bool StdinIsNull() {
  struct stat input {};
  return fstat(STDIN_FILENO, &input) != 0 ||
         (S_ISCHR(input.st_mode) && input.st_rdev == makedev(1, 3));
}

// Returns whether the server can place the tasks without hearing from any host.
bool NeedsNoAgents(const v1::CreateJobRequest& job) {
  return job.policy().dry_run() && !WantsResources(job.shape()) &&
         std::ranges::all_of(job.hosts(), [](const auto& host) { return host.slots() > 0; });
}

absl::Status UseStandingServer(RunSetup& setup) {
  const std::string& path = setup.request.ticket_path;
  absl::StatusOr<Ticket> ticket = ReadTicket(path);
  if (!ticket.ok()) return InvalidArgument("--ticket: ", ticket.status().message());
  setup.ticket = *ticket;
  // Tasks get a ticket for this job alone. One that cannot be narrowed names a job already.
  setup.access = ServerAccess::Standing(Narrow(*ticket, {.job = setup.job.id()}).value_or(*ticket),
                                        setup.request.plan.HasRemoteHosts());
  return absl::OkStatus();
}

absl::Status EmbedServer(RunSetup& setup) {
  const std::string& chosen = setup.request.state_dir;
  ASSIGN_OR_RETURN(const StateDir state, StateDir::Make(chosen));
  const bool tcp = setup.request.plan.HasRemoteHosts();
  ASSIGN_OR_RETURN(
      setup.server,
      Server::Embedded(state, {.job = setup.job, .tcp = tcp, .memory = {SettleServerMemory()}}));
  const Server& server = *setup.server;
  setup.ticket = {.address = server.private_address(), .secret = server.ticket().secret};
  setup.access =
      ServerAccess::Embedded(server.ticket(), server.private_address(),
                             tcp ? server.TcpTicket("127.0.0.1") : Ticket(), server.port());
  setup.job_dir = server.state().JobDir(setup.job.id());
  return absl::OkStatus();
}

}  // namespace

std::string RunRequest::LocatorWords() const {
  if (!ticket_path.empty()) return "--ticket " + ShellQuote(ticket_path);
  return state_dir.empty() ? "" : "--state-dir " + ShellQuote(state_dir);
}

FileWait RunRequest::WaitFor(std::string path) const {
  return {.path = std::move(path),
          .timeout = absl::Seconds(WithDefaults(plan.policy()).register_timeout_s()),
          .on_hang = Say,
          .stop_signals = HeededStopSignals(IsIgnored)};
}

absl::StatusOr<RunSetup> RunSetup::Prepare(RunRequest request, const std::string& job_id) {
  RunSetup setup = {.request = std::move(request)};
  Plan& plan = setup.request.plan;
  if (StdinIsNull()) plan.common.mutable_policy()->clear_stdin_task();
  setup.job = plan.MakeCreateJobRequest();
  setup.job.set_id(job_id);
  setup.job.set_launcher_id(RandomId());
  setup.job.set_user(OwnUserName());
  setup.request.record.summary.set_job_id(job_id);
  setup.request.record.summary.set_user(setup.job.user());
  if (NeedsNoAgents(setup.job)) plan.hosts.clear();
  if (plan.HasRemoteHosts()) RETURN_IF_ERROR(ChildProcesses::CheckFileLimit(plan.hosts.size()));
  if (!plan.policy().dry_run()) setup.reference.job = setup.job.id();
  setup.reference.options = setup.request.LocatorWords();
  setup.request.logs.set_job(setup.job.id());
  setup.request.logs.set_follow(true);
  RETURN_IF_ERROR(setup.request.ticket_path.empty() ? EmbedServer(setup)
                                                    : UseStandingServer(setup));
  return setup;
}

Client RunSetup::Connect() const {
  return Client(ticket, {.job = job.id(), .patience = ReconnectWindow()});
}

absl::Duration RunSetup::ReconnectWindow() const {
  const double seconds = request.plan.common.reconnect_window_s();
  return seconds > 0 ? absl::Seconds(seconds) : absl::Minutes(5);
}

absl::Duration RunSetup::Grace() const {
  return absl::Seconds(WithDefaults(job.policy()).grace_s());
}

}  // namespace muster
