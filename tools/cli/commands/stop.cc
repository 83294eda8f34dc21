#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/console.h"
#include "base/signals.h"
#include "base/units.h"
#include "client/own_verdict.h"
#include "client/report/status.h"
#include "tools/cli/commands/job_command.h"
#include "tools/run/outputs_lock.h"

namespace muster {
namespace {

class StopCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] [JOB...]",
        .description =
            "Stops jobs, all at once, and waits until they have ended. The tasks get SIGTERM, then "
            "SIGKILL after their job's --grace, and their finalizers run. A stopped job is not "
            "restarted.",
        .options =
            {{"JOB", "",
              "A job's name or id (default: inside a task its own, otherwise the one live job)",
              AppendTo(jobs_, ParseJob), /*repeatable=*/true},
             {"-s,--signal", "SIGNAL", "What the tasks get first (default: TERM)",
              Store(signal_, ParseSignal)},
             {"-f,--force", "", "Send SIGKILL now; finalizers still run", Store(force_)},
             {"--abandon", "", "As --force, and kill the finalizers too", Store(abandon_)},
             {"--no-wait", "", "Do not wait for the job to end; inside a task it never waits",
              Store(no_wait_)},
             locator_.TicketOption(),
             locator_.StateDirOption()},
        .examples = {{"Let the tasks save, then end", "muster stop resnet"},
                     {"End a job that hangs", "muster stop --force resnet"}},
    };
  }

  absl::StatusOr<int> Run() override {
    if (jobs_.empty()) jobs_.emplace_back();
    int exit_status = 0;
    const auto carry_on = [&](const absl::Status& status) {
      if (status.ok()) return;
      Say(status.message());
      exit_status = ExitCodeOfError(status);
    };
    for (const std::string& word : jobs_) carry_on(Tell(word));
    for (auto& [id, job] : stopping_) carry_on(Await(job));
    return exit_status;
  }

 private:
  absl::Status Tell(const std::string& word) {
    ASSIGN_OR_RETURN(LocatedJob job, locator_.Find(word, JobUse::kChange));
    if (stopping_.contains(job.client.caller().job)) return absl::OkStatus();
    ASSIGN_OR_RETURN(
        const v1::JobStatus before,
        locator_.CallOrReadEnded(job, [this](const Client& client) { return StopIfLive(client); }));
    if (before.has_verdict()) {
      Say(absl::StrCat(JobTitle(before), " has already ended"));
      return absl::OkStatus();
    }
    // From inside, the job's end would wait for this very process.
    if (no_wait_ || job.IsOwn()) return absl::OkStatus();
    if (!force_ && !abandon_) {
      Say(absl::StrCat("stopping ", JobTitle(before), "; its tasks have ",
                       HumanDuration(absl::Seconds(before.policy().grace_s())), " to end"));
    }
    stopping_.emplace(before.id(), std::move(job));
    return absl::OkStatus();
  }

  absl::Status Await(LocatedJob& job) const {
    ASSIGN_OR_RETURN(
        const v1::JobStatus after,
        locator_.CallOrReadEnded(job, [](const Client& client) { return client.AwaitEnd(); }));
    AwaitOutputs(after.id());
    if (jobs_.size() > 1) Say(JobTitle(after) + " has ended");
    PrintVerdict(after.verdict(), locator_.Reference(job.client));
    return absl::OkStatus();
  }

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

  std::vector<std::string> jobs_;
  // The jobs to wait for, by id.
  std::map<std::string, LocatedJob> stopping_;
  int signal_ = 0;
  bool force_ = false;
  bool abandon_ = false;
  bool no_wait_ = false;
};

const CommandEntry kStopJob = {"stop", "Stop jobs, and wait until they have ended",
                               Make<StopCommand>};

}  // namespace
}  // namespace muster
