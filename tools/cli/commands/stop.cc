#include <string>

#include "base/console.h"
#include "base/signals.h"
#include "base/units.h"
#include "client/report/status.h"
#include "tools/cli/commands/job_command.h"

namespace muster {
namespace {

class StopCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] [JOB]",
        .description =
            "Stops a job and waits for its end. Its tasks get SIGTERM, then SIGKILL "
            "after the job's grace, and their finalizers run. It is not restarted.",
        .options = {JobToChange("JOB", ""),
                    {"-s,--signal", "SIGNAL", "What the tasks get first (TERM)",
                     Store(signal_, ParseSignal)},
                    {"-f,--force", "", "Send SIGKILL now; finalizers still run", Store(force_)},
                    {"--abandon", "", "As --force, and kill the finalizers too", Store(abandon_)},
                    {"--no-wait", "", "Return once the job has been told, as inside a task",
                     Store(no_wait_)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Let the tasks save, then end", "muster stop resnet"},
                     {"End a job that hangs", "muster stop --force resnet"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(LocatedJob job, locator_.Find(job_, JobUse::kChange));
    ASSIGN_OR_RETURN(const v1::JobStatus before, CallOrReadEnded(job, [this](const Client& client) {
                       return StopIfLive(client);
                     }));
    if (before.has_verdict()) {
      Say(absl::StrCat(JobTitle(before), " has already ended"));
      return 0;
    }
    // From inside, the job's end would wait for this very process.
    if (no_wait_ || job.IsOwn()) return 0;
    if (!force_ && !abandon_) {
      Say(absl::StrCat("stopping ", JobTitle(before), "; its tasks have ",
                       HumanDuration(absl::Seconds(before.policy().grace_s())), " to end"));
    }
    ASSIGN_OR_RETURN(const v1::JobStatus after,
                     CallOrReadEnded(job, [](const Client& client) { return client.AwaitEnd(); }));
    PrintVerdict(after.verdict(), locator_.Reference(job.client));
    return 0;
  }

 private:
  // Returns the job as it was before.
  absl::StatusOr<v1::JobStatus> StopIfLive(const Client& client) const {
    ASSIGN_OR_RETURN(v1::JobStatus job, client.GetJob(/*brief=*/true));
    if (job.has_verdict()) return job;
    v1::StopJobRequest request;
    request.set_signal(signal_);
    request.set_reason("by 'muster stop'");
    if (force_) request.set_force(v1::StopJobRequest::KILL);
    if (abandon_) request.set_force(v1::StopJobRequest::ABANDON);
    RETURN_IF_ERROR(client.Stop(request).status());
    return job;
  }

  int signal_ = 0;
  bool force_ = false;
  bool abandon_ = false;
  bool no_wait_ = false;
};

const CommandEntry kStopJob = {"stop", "Stop a job, and wait for its end", Make<StopCommand>};

}  // namespace
}  // namespace muster
