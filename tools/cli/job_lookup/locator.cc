#include "tools/cli/job_lookup/locator.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/address.h"
#include "base/diagnostics.h"
#include "base/getenv.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/shape.h"
#include "tools/cli/job_lookup/local_jobs.h"
#include "tools/run/on_end.h"

namespace muster {
namespace {

// This is long enough for a standing server to restart.
constexpr absl::Duration kStandingServerTimeout = absl::Seconds(5);

// MUSTER_JOB does not tell, because a user may set that too, and to a name.
bool InsideTask() { return !GetEnv("MUSTER_ATTEMPT").empty(); }

absl::StatusOr<Client> OpenTicket(const std::string& path) {
  ASSIGN_OR_RETURN(const Ticket ticket, ReadTicket(path));
  // A standing server's tickets name its TCP port, so a Unix address is an embedded server's.
  absl::Duration timeout =
      IsUnixAddress(ticket.address) ? absl::ZeroDuration() : kStandingServerTimeout;
  // A task's calls wait for its server for as long as its agent does. Elsewhere this is unset.
  const auto window = ParseDuration(GetEnv("MUSTER_RECONNECT_WINDOW"));
  if (window.ok() && path == GetEnv("MUSTER_TICKET")) timeout = *window;
  return Client(ticket, {.patience = timeout});
}

absl::StatusOr<LocatedJob> FindByTicket(const std::string& path, const std::string& job,
                                        JobUse use) {
  ASSIGN_OR_RETURN(const Client server, OpenTicket(path));
  // A task's own job is an id already, which saves each of its calls a round trip.
  if (!job.empty() && job == GetEnv("MUSTER_JOB") && InsideTask()) {
    return LocatedJob{.client = server.ForJob(job)};
  }
  if (!job.empty()) RETURN_IF_ERROR(CheckJobName(job));
  ASSIGN_OR_RETURN(const v1::JobStatus status, server.ForJob(job).GetJob(/*brief=*/true));
  if (status.id() == job || !PrefersLiveJob(use, job)) {
    return LocatedJob{.client = server.ForJob(status.id())};
  }
  ASSIGN_OR_RETURN(std::vector<v1::JobStatus> live, server.ListJobs(/*only_live=*/true));
  std::erase_if(live, [&](const v1::JobStatus& one) {
    return one.has_verdict() || (!job.empty() && one.name() != job);
  });
  ASSIGN_OR_RETURN(const std::string id, ChooseLiveJob(live, job, use));
  return LocatedJob{.client = server.ForJob(id.empty() ? status.id() : id)};
}

absl::StatusOr<LocatedJob> FindLocally(const std::string& state_dir, const std::string& job,
                                       JobUse use) {
  ASSIGN_OR_RETURN(const LocalJob local, FindLocalJob(state_dir, job, use));
  Caller caller = {.job = local.status.id(), .patience = absl::ZeroDuration()};
  if (local.server.has_value()) {
    if (local.standing) caller.patience = kStandingServerTimeout;
    return LocatedJob{.client = Client(*local.server, caller),
                      .server_is_exiting = !local.standing && local.status.has_verdict()};
  }
  ASSIGN_OR_RETURN(auto file_server, Server::ReadOnly(local.state, {ReadWholeStatus(local)}));
  RETURN_IF_ERROR(file_server->Start());
  Client client(file_server->ticket(), caller);
  return LocatedJob{std::move(file_server), std::move(client)};
}

}  // namespace

Option Locator::TicketOption() {
  return {"--ticket", "FILE", "The ticket of the server to use (default: $MUSTER_TICKET)",
          Store(ticket_)};
}

Option Locator::StateDirOption() {
  return {"--state-dir", "DIR",
          "Where jobs and logs are kept (default: $MUSTER_STATE_DIR, or ~/.local/state/muster)",
          Store(state_dir_)};
}

std::string Locator::TicketPath() const {
  return ticket_.empty() && state_dir_.empty() ? GetEnv("MUSTER_TICKET") : ticket_;
}

std::string Locator::ShellWords() const {
  if (!ticket_.empty()) return "--ticket " + ShellQuote(ticket_);
  return state_dir_.empty() ? "" : "--state-dir " + ShellQuote(state_dir_);
}

template <typename Act>
auto Locator::WithWholeId(const std::string& job, JobUse use, Act act) const -> decltype(act(job)) {
  auto answer = act(job);
  // To a ticket for one job, any other word is forbidden.
  const bool unknown =
      absl::IsNotFound(answer.status()) || absl::IsPermissionDenied(answer.status());
  if (!unknown || !MayBeIdPrefix(job)) return answer;
  ASSIGN_OR_RETURN(const std::vector<v1::JobStatus> jobs, List());
  // The word may have named a job, and been refused for another reason.
  if (std::ranges::count(jobs, job, &v1::JobStatus::name) > 0) return answer;
  ASSIGN_OR_RETURN(const std::string id, CompleteJobId(jobs, job, use));
  if (id.empty()) return answer;
  return act(id);
}

absl::StatusOr<LocatedJob> Locator::Find(const std::string& job, JobUse use) const {
  const std::string path = TicketPath();
  const std::string own = GetEnv("MUSTER_JOB");
  // Another server does not have the task's own job.
  const bool elsewhere = !ticket_.empty() && ticket_ != GetEnv("MUSTER_TICKET") && InsideTask();
  const std::string wanted = job.empty() && !elsewhere ? own : job;
  const auto find = [&](const std::string& word) {
    return path.empty() ? FindLocally(state_dir_, word, use) : FindByTicket(path, word, use);
  };
  ASSIGN_OR_RETURN(LocatedJob found, WithWholeId(wanted, use, find));
  Caller caller = found.client.caller();
  VLOG(1) << "found job " << caller.job << (found.file_server ? " in its files" : " on a server");
  if (int attempt = 0; caller.job == own && absl::SimpleAtoi(GetEnv("MUSTER_ATTEMPT"), &attempt)) {
    caller.attempt = attempt;
    found.client = Client(found.client.connection(), caller);
  }
  return found;
}

absl::StatusOr<Client> Locator::FindLive(const std::string& job) const {
  ASSIGN_OR_RETURN(const LocatedJob found, Find(job, JobUse::kChange));
  if (found.file_server == nullptr && !found.server_is_exiting) return found.client;
  const JobReference gone = Reference(found.client);
  return absl::FailedPreconditionError(
      absl::StrCat("job ", gone.job, " has ended or lost its server; 'muster status ", gone.job,
                   gone.options.empty() ? "" : " ", gone.options, "' shows how"));
}

absl::StatusOr<std::vector<v1::JobStatus>> Locator::List() const {
  const std::string path = TicketPath();
  if (path.empty()) return ListLocalJobs(state_dir_);
  ASSIGN_OR_RETURN(const Client server, OpenTicket(path));
  return server.ListJobs();
}

std::vector<Client> Locator::Servers() const {
  std::vector<Ticket> tickets;
  if (const std::string path = TicketPath(); path.empty()) {
    tickets = LocalServers(state_dir_);
  } else if (absl::StatusOr<Ticket> ticket = ReadTicket(path); ticket.ok()) {
    tickets.push_back(*std::move(ticket));
  }
  std::vector<Client> servers;
  servers.reserve(tickets.size());
  for (const Ticket& ticket : tickets) {
    servers.emplace_back(ticket, Caller{.patience = absl::ZeroDuration()});
  }
  return servers;
}

absl::StatusOr<std::string> Locator::Remove(const std::string& job) const {
  const std::string path = TicketPath();
  const auto remove = [&](const std::string& word) -> absl::StatusOr<std::string> {
    if (path.empty()) return RemoveLocalJob(state_dir_, word);
    ASSIGN_OR_RETURN(const LocatedJob found, FindByTicket(path, word, JobUse::kRemove));
    RETURN_IF_ERROR(found.client.Remove());
    return found.client.caller().job;
  };
  ASSIGN_OR_RETURN(std::string id, WithWholeId(job, JobUse::kRemove, remove));
  const std::string output = OnEndOutput(id);
  PLOG_IF(WARNING, !output.empty() && unlink(output.c_str()) != 0) << "cannot remove " << output;
  return id;
}

std::string Locator::OnEndOutput(const std::string& job_id) const {
  // A state directory that cannot be read has no file to point to.
  for (const StateDir& state : StateDir::Existing(state_dir_).value_or(std::vector<StateDir>())) {
    std::string path = OnEndLogPath(state, job_id);
    if (struct stat file{}; stat(path.c_str(), &file) == 0 && file.st_size > 0) return path;
  }
  return "";
}

}  // namespace muster
