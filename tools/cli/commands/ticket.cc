// muster ticket: makes a ticket for a server, one job, reading only or a while, or revokes one.
#include "proto/ticket.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/time/clock.h"
#include "base/address.h"
#include "base/console.h"
#include "base/file.h"
#include "base/units.h"
#include "client/connection.h"
#include "service/rpc/standing_address.h"
#include "service/storage/identity.h"
#include "service/storage/lock.h"
#include "service/storage/revoked_tickets.h"
#include "tools/cli/command.h"
#include "tools/cli/job_lookup/local_jobs.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {
namespace {

// Writes the ticket to stdout or to a private file. A link, a device or a pipe is written to, and
// not replaced.
absl::Status DeliverTicket(const std::string& path, const std::string& line) {
  if (path.empty() || path == "-") return WriteAll(STDOUT_FILENO, line);
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0 || S_ISREG(info.st_mode)) return ReplaceFile(path, line);
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC));
  return WriteAll(fd.get(), line);
}

absl::StatusOr<absl::Duration> ParseLifetime(const std::string& text) {
  constexpr absl::Duration kLongest = absl::Hours(100 * 365 * 24);
  ASSIGN_OR_RETURN(const absl::Duration lifetime, ParseDuration(text));
  if (lifetime > absl::ZeroDuration() && lifetime <= kLongest) return lifetime;
  return InvalidArgument(
      "must be more than 0 and at most 100 years; leave it out for a ticket that never expires");
}

absl::Status AskToRevoke(const Ticket& server, const std::string& id) {
  v1::RevokeTicketRequest request;
  request.set_id(id);
  return Connection(server).Call(rpc::kRevokeTicket, request, absl::Seconds(5)).status();
}

class TicketCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS]",
        .description =
            "Prints a ticket: one line with a server's address, its certificate and a secret. It "
            "is for the state directory's standing server, which need not have started yet, or "
            "for the server that runs --job. Given a ticket, it makes a narrower one from that. "
            "Each ticket has an id of its own, by which it can be revoked. Keep tickets as you "
            "would a password.",
        .options = {{"--job", "JOB", "Grant only this job: an id, or every run of a name",
                     Store(scope_.job)},
                    {"--read-only", "", "Grant only reading: status, logs, spec and keys",
                     Store(scope_.read_only)},
                    {"--expires", "TIME",
                     "Grant it only for this long; a job that it has started or joined by then "
                     "runs on (default: never)",
                     Store(lifetime_, ParseLifetime)},
                    {"--revoke", "FILE|ID",
                     "Make no ticket, but revoke this one and all that were made from it",
                     Store(revoked_)},
                    {"--advertise", "HOST[:PORT]",
                     "The address to put in the ticket (default: the server's)",
                     Store(advertise_, ParseAdvertised)},
                    {"-o,--output", "FILE", "Write it to this private file (default: stdout)",
                     Store(output_)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {
            {"Make the ticket that 'muster join' needs", "muster ticket -o job.ticket"},
            {"Let a colleague watch one job",
             "muster ticket --job resnet --read-only -o watch.ticket"},
            {"Let a visitor run jobs for a week", "muster ticket --expires 7d -o visitor.ticket"},
            {"Take that back", "muster ticket --revoke visitor.ticket"},
            {"For a server that will listen on port 7000 behind a name",
             "muster ticket --advertise muster.default.svc:7000"}}};
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(revoked_.has_value() ? Revoke(*revoked_) : Issue());
    return 0;
  }

 private:
  absl::Status Issue() {
    ASSIGN_OR_RETURN(Ticket ticket, WidestTicket());
    if (advertise_.has_value()) {
      const absl::StatusOr<HostPort> own = SplitHostPort(ticket.address);
      if (!own.ok()) return InvalidArgument("--advertise: this server listens on no TCP port");
      ticket.address =
          JoinHostPort(advertise_->host, advertise_->port == 0 ? own->port : advertise_->port);
    }
    if (lifetime_.has_value()) scope_.expires = absl::Now() + *lifetime_;
    ASSIGN_OR_RETURN(ticket, WithNewId(ticket));
    ASSIGN_OR_RETURN(ticket, Narrow(ticket, scope_));
    ASSIGN_OR_RETURN(const Scope granted, ScopeOf(ticket));
    RETURN_IF_ERROR(CheckExpiry(granted, absl::Now()));
    RETURN_IF_ERROR(DeliverTicket(output_, FormatTicket(ticket) + "\n"));
    const bool expires = granted.expires != absl::InfiniteFuture();
    Say(absl::StrCat("'muster ticket --revoke ", TicketId(ticket), "' revokes this ticket",
                     expires ? "; it expires at " + DescribeExpiry(granted.expires) : ""));
    return absl::OkStatus();
  }

  absl::Status Revoke(const std::string& file_or_id) {
    if (scope_.read_only || lifetime_.has_value() || advertise_.has_value() || !output_.empty()) {
      return InvalidArgument("--revoke makes no ticket; leave out the options that describe one");
    }
    std::optional<Ticket> revoked;
    if (!IsTicketId(file_or_id) || access(file_or_id.c_str(), F_OK) == 0) {
      ASSIGN_OR_RETURN(revoked, ReadTicket(file_or_id));
      ASSIGN_OR_RETURN(const Scope scope, ScopeOf(*revoked));
      if (scope_.job.empty()) scope_.job = scope.job;
    }
    const std::string id = revoked.has_value() ? TicketId(*revoked) : file_or_id;
    ASSIGN_OR_RETURN(std::optional<Ticket> own, OtherThanStandingTicket());
    if (own.has_value()) {
      RETURN_IF_ERROR(CheckRevocable(own->secret, revoked, id));
      return AskToRevoke(*own, id);
    }

    ASSIGN_OR_RETURN(const StateDir state, StateDir::Make(locator_.state_dir_option()));
    if (access(state.File("identity").c_str(), F_OK) != 0) {
      return InvalidArgument(state.path(),
                             " has given out no tickets; pass the server's "
                             "--state-dir, or its own --ticket");
    }
    ASSIGN_OR_RETURN(const Identity identity,
                     AmendIdentity(state, [](Identity&) { return absl::OkStatus(); }));
    RETURN_IF_ERROR(CheckRevocable(identity.secret, revoked, id));
    // A server that takes the lock after this reads the file, and one that has it is told.
    RETURN_IF_ERROR(StoreRevokedTicket(state, id));
    if (!IsLocked(state.File("local-ticket"))) return absl::OkStatus();
    absl::Status told;
    for (const char* name : {"local-ticket", "ticket"}) {
      const absl::StatusOr<Ticket> server = ReadTicket(state.File(name));
      told = server.ok() ? AskToRevoke(*server, id) : server.status();
      if (told.ok()) break;
    }
    return Annotate(told, "the ticket stays valid until the server starts again");
  }

  // `secret` is the caller's. If it is not the server's own, the server will say so.
  static absl::Status CheckRevocable(const std::string& secret,
                                     const std::optional<Ticket>& revoked, const std::string& id) {
    if (secret.find('/') != std::string::npos) return absl::OkStatus();
    if (id == TicketId({.secret = secret})) {
      return InvalidArgument(
          "that is the server's own ticket, from which all others are made; to revoke them all, "
          "stop the server, delete 'identity' in its state directory, and start it again");
    }
    if (!revoked.has_value() || CheckSecret(secret, revoked->secret).ok()) return absl::OkStatus();
    return InvalidArgument("that ticket is not this server's; pass its server's --state-dir or ",
                           "--ticket");
  }

  // Returns the ticket that was given, or else that of the embedded server that runs --job.
  absl::StatusOr<std::optional<Ticket>> OtherThanStandingTicket() const {
    if (const std::string path = locator_.TicketPath(); !path.empty()) return ReadTicket(path);
    if (scope_.job.empty()) return std::nullopt;
    const absl::StatusOr<LocalJob> job = FindLocalJob(locator_.state_dir_option(), scope_.job);
    if (!job.ok() || job->standing) return std::nullopt;
    if (job->server.has_value()) {
      // A server that listens on no TCP port has only its local ticket.
      return ReadTicket(job->state.JobFile(job->status.id(), "tcp-ticket")).value_or(*job->server);
    }
    if (job->status.id() != scope_.job) return std::nullopt;
    return absl::FailedPreconditionError(
        absl::StrCat("job ", scope_.job, " has ended, and its server with it"));
  }

  // Returns the ticket from which the narrower one is made.
  absl::StatusOr<Ticket> WidestTicket() const {
    ASSIGN_OR_RETURN(std::optional<Ticket> other, OtherThanStandingTicket());
    if (other.has_value()) return *std::move(other);
    ASSIGN_OR_RETURN(const StateDir state, StateDir::Make(locator_.state_dir_option()));
    // Before the server's first start, this settles its port.
    const auto settle = [this](Identity& identity) {
      if (identity.port == 0 && advertise_.has_value()) identity.port = advertise_->port;
      return identity.port == 0 ? ListenAsStanding("", "", identity).status() : absl::OkStatus();
    };
    ASSIGN_OR_RETURN(const Identity identity, AmendIdentity(state, settle));
    return StandingTicket(identity);
  }

  Locator locator_;
  Scope scope_;
  std::optional<HostPort> advertise_;
  std::string output_;
  std::optional<absl::Duration> lifetime_;
  std::optional<std::string> revoked_;
};

const CommandEntry kTicket = {"ticket", "Make or revoke a ticket for a server or one job",
                              Make<TicketCommand>};

}  // namespace
}  // namespace muster
