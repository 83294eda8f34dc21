#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/console.h"
#include "base/text.h"
#include "proto/limits.h"
#include "tools/cli/commands/job_command.h"
#include "tools/record/run_records.h"

namespace muster {
namespace {

// Refuses a bare number. Whoever writes "30" means days, and would lose every log if it were read
// as seconds.
absl::StatusOr<absl::Duration> ParseAge(const std::string& text) {
  if (double number = 0; absl::SimpleAtod(text, &number) && number > 0) {
    return InvalidArgument(Quoted(text), " has no unit; write it like 30d, 12h or 10m");
  }
  return ParseDuration(text);
}

class RemoveCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] JOB... | --older-than TIME",
        .description =
            "Deletes ended jobs with their logs, keys and records, and prints their ids. Nothing "
            "else ever deletes a job's logs.",
        .options = {{"JOB", "", "A job's id, or a name, which means its latest run",
                     AppendTo(jobs_), true},
                    {"--older-than", "TIME",
                     "Every job that ended at least this long ago, such as 30d",
                     Store(age_, ParseAge)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Delete the latest run of that name", "muster rm resnet"},
                     {"Keep one month", "muster rm --older-than 30d"}},
    };
  }

  absl::StatusOr<int> Run() override {
    if (age_.has_value() == !jobs_.empty()) {
      return InvalidArgument("give either the jobs to delete or --older-than TIME; ",
                             "'muster jobs' lists them");
    }
    if (age_) RETURN_IF_ERROR(ChooseOldJobs(*age_));
    int exit_status = 0;
    for (const std::string& job : jobs_) {
      absl::StatusOr<std::string> id = ParseJob(job);
      if (id.ok()) id = Remove(job);
      if (id.ok()) {
        RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, *id + "\n"));
      } else if (!age_ || !absl::IsNotFound(id.status())) {  // Another `rm` may have been first.
        Say(id.status().message());
        exit_status = kExitGaveUp;
      }
    }
    return exit_status;
  }

 private:
  absl::StatusOr<std::string> Remove(const std::string& job) const {
    const RunRecords records(locator_.state_dir_option());
    absl::StatusOr<std::string> id = locator_.Remove(job);
    // The record outlives a job that is on another server, or that another host has removed.
    if (absl::IsNotFound(id.status()) && records.Has(job)) {
      Say(absl::StrCat("no server here has job ", job, ", so only its record is removed"));
      id = job;
    }
    if (id.ok()) RETURN_IF_ERROR(records.Remove(*id));
    return id;
  }

  absl::Status ChooseOldJobs(absl::Duration age) {
    ASSIGN_OR_RETURN(const std::vector<v1::JobStatus> all, locator_.List());
    for (const v1::JobStatus& job : all) {
      if (job.has_verdict() && absl::Seconds(job.now_at() - job.ended_at()) >= age) {
        jobs_.push_back(job.id());
      }
    }
    return absl::OkStatus();
  }

  Locator locator_;
  std::vector<std::string> jobs_;
  std::optional<absl::Duration> age_;
};

const CommandEntry kRemove = {"rm", "Delete ended jobs and their logs", Make<RemoveCommand>};

}  // namespace
}  // namespace muster
