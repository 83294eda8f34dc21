#include "tools/cli/job_lookup/locator.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/getenv.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/client.h"
#include "proto/shape.h"
#include "tools/cli/job_lookup/local_jobs.h"

namespace muster {
namespace {

// Long enough for a standing server to restart.
constexpr absl::Duration kStandingPatience = absl::Seconds(5);

// A user may set MUSTER_JOB too, and to a name.
bool InsideTask() { return !GetEnv("MUSTER_ATTEMPT").empty(); }

LocatedJob LocatedAt(const Ticket& ticket, absl::Duration patience) {
  return {.connection = std::make_shared<Connection>(ticket), .patience = patience};
}

Client ClientOf(const LocatedJob& found, std::string job) {
  return {found.connection, {.job = std::move(job), .patience = found.patience}};
}

// A task's calls wait for its server for as long as its agent does.
absl::StatusOr<LocatedJob> OpenTicket(const std::string& path) {
  ASSIGN_OR_RETURN(const Ticket ticket, ReadTicket(path));
  const bool own = path == GetEnv("MUSTER_TICKET");
  const auto window = ParseDuration(own ? GetEnv("MUSTER_RECONNECT_WINDOW") : "");
  // A standing server's tickets name its TCP port, so this is an embedded one's.
  const bool embedded = absl::StartsWith(ticket.address, "unix:");
  return LocatedAt(ticket, window.value_or(embedded ? absl::ZeroDuration() : kStandingPatience));
}

absl::StatusOr<LocatedJob> FindByTicket(const std::string& path, const std::string& job) {
  ASSIGN_OR_RETURN(LocatedJob found, OpenTicket(path));
  // A task's own job is an id already, which saves each of its calls a round trip.
  if (!job.empty() && job == GetEnv("MUSTER_JOB") && InsideTask()) {
    found.id = job;
    return found;
  }
  if (!job.empty()) RETURN_IF_ERROR(CheckJobName(job));
  ASSIGN_OR_RETURN(const v1::JobStatus status, ClientOf(found, job).GetJob(/*brief=*/true));
  found.id = status.id();
  return found;
}

absl::StatusOr<LocatedJob> FindLocally(const std::string& state_dir, const std::string& job) {
  ASSIGN_OR_RETURN(LocalJob local, FindLocalJob(state_dir, job));
  LocatedJob found;
  if (local.server.has_value()) {
    found = LocatedAt(*local.server, local.standing ? kStandingPatience : absl::ZeroDuration());
  } else {
    ASSIGN_OR_RETURN(v1::JobStatus status, ReadWholeStatus(local));
    ASSIGN_OR_RETURN(auto reader, Server::ReadOnly(local.state, {std::move(status)}));
    RETURN_IF_ERROR(reader->Start());
    found = LocatedAt(reader->ticket(), absl::ZeroDuration());
    found.reader = std::move(reader);
  }
  found.id = local.status.id();
  return found;
}

}  // namespace

Option Locator::TicketOption() {
  return {"--ticket", "FILE", "The ticket of the server to use ($MUSTER_TICKET)", Store(ticket_)};
}

Option Locator::StateDirOption() {
  return {"--state-dir", "DIR",
          "Where jobs and logs are kept ($MUSTER_STATE_DIR, or ~/.local/state/muster)",
          Store(state_dir_)};
}

std::string Locator::TicketPath() const {
  return ticket_.empty() && state_dir_.empty() ? GetEnv("MUSTER_TICKET") : ticket_;
}

std::string Locator::ShellWords() const {
  if (!ticket_.empty()) return "--ticket " + ShellQuote(ticket_);
  return state_dir_.empty() ? "" : "--state-dir " + ShellQuote(state_dir_);
}

absl::StatusOr<LocatedJob> Locator::Find(const std::string& job) const {
  const std::string path = TicketPath();
  const std::string own = GetEnv("MUSTER_JOB");
  // Another server does not have the task's own job.
  const bool elsewhere = !ticket_.empty() && ticket_ != GetEnv("MUSTER_TICKET") && InsideTask();
  const std::string wanted = job.empty() && !elsewhere ? own : job;
  ASSIGN_OR_RETURN(LocatedJob found,
                   path.empty() ? FindLocally(state_dir_, wanted) : FindByTicket(path, wanted));
  if (int attempt = 0; found.id == own && absl::SimpleAtoi(GetEnv("MUSTER_ATTEMPT"), &attempt)) {
    found.attempt = attempt;
  }
  return found;
}

absl::StatusOr<std::vector<v1::JobStatus>> Locator::List() const {
  const std::string path = TicketPath();
  if (path.empty()) return ListLocalJobs(state_dir_);
  ASSIGN_OR_RETURN(const LocatedJob server, OpenTicket(path));
  return ClientOf(server, "").ListJobs();
}

absl::StatusOr<std::string> Locator::Remove(const std::string& job) const {
  const std::string path = TicketPath();
  if (path.empty()) return RemoveLocalJob(state_dir_, job);
  ASSIGN_OR_RETURN(const LocatedJob found, FindByTicket(path, job));
  RETURN_IF_ERROR(ClientOf(found, found.id).Remove());
  return found.id;
}

}  // namespace muster
