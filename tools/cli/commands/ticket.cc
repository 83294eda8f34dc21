// muster ticket: makes a ticket for a server, one job, or reading only.
#include "proto/ticket.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/address.h"
#include "base/file.h"
#include "service/rpc/standing_address.h"
#include "service/storage/identity.h"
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

class TicketCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS]",
        .description =
            "Prints a ticket: one line with a server's address, its certificate and a secret. It "
            "is for the state directory's standing server, which need not have started yet, or "
            "for the server that runs --job. Given a ticket, it makes a narrower one from that. "
            "Keep tickets as you would a password.",
        .options = {{"--job", "JOB", "Grant only this job: an id, or every run of a name",
                     Store(scope_.job)},
                    {"--read-only", "", "Grant only reading: status, logs, spec and keys",
                     Store(scope_.read_only)},
                    {"--advertise", "HOST[:PORT]",
                     "The address to put in the ticket (the server's)",
                     Store(advertise_, ParseAdvertised)},
                    {"-o,--output", "FILE", "Write it to this private file (stdout)",
                     Store(output_)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Make the ticket that 'muster join' needs", "muster ticket -o job.ticket"},
                     {"Let a colleague watch one job",
                      "muster ticket --job resnet --read-only -o watch.ticket"},
                     {"For a server that will listen on port 7000 behind a name",
                      "muster ticket --advertise muster.default.svc:7000"}}};
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(Ticket ticket, WidestTicket());
    if (advertise_.has_value()) {
      const absl::StatusOr<HostPort> own = SplitHostPort(ticket.address);
      if (!own.ok()) return InvalidArgument("--advertise: this server listens on no TCP port");
      ticket.address =
          JoinHostPort(advertise_->host, advertise_->port == 0 ? own->port : advertise_->port);
    }
    ASSIGN_OR_RETURN(ticket, Narrow(ticket, scope_));
    RETURN_IF_ERROR(DeliverTicket(output_, FormatTicket(ticket) + "\n"));
    return 0;
  }

 private:
  // Returns the ticket from which the narrower one is made.
  absl::StatusOr<Ticket> WidestTicket() const {
    if (const std::string path = locator_.TicketPath(); !path.empty()) return ReadTicket(path);
    if (!scope_.job.empty()) {
      const absl::StatusOr<LocalJob> job = FindLocalJob(locator_.state_dir_option(), scope_.job);
      if (job.ok() && !job->standing && job->server.has_value()) {
        // A server that listens on no TCP port has only its local ticket.
        return ReadTicket(job->state.JobFile(job->status.id(), "tcp-ticket"))
            .value_or(*job->server);
      }
      if (job.ok() && !job->standing && job->status.id() == scope_.job) {
        return absl::FailedPreconditionError(
            absl::StrCat("job ", scope_.job, " has ended, and its server with it"));
      }
    }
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
};

const CommandEntry kTicket = {"ticket", "Make a ticket for a server or one job",
                              Make<TicketCommand>};

}  // namespace
}  // namespace muster
