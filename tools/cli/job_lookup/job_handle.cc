#include "tools/cli/job_lookup/job_handle.h"

#include "base/units.h"

namespace muster {

absl::StatusOr<JobHandle> JobHandle::Open(const Locator& locator, const std::string& job) {
  ASSIGN_OR_RETURN(LocatedJob found, locator.Find(job));
  Caller caller;
  if (found.attempt) {
    ASSIGN_OR_RETURN(caller, Caller::FromEnvironment());
  }
  caller.job = found.id;
  caller.attempt = found.attempt;
  caller.patience = found.patience;
  return JobHandle(locator, std::move(found.reader),
                   Client(std::move(found.connection), std::move(caller)));
}

absl::StatusOr<JobHandle> JobHandle::OpenLive(const Locator& locator, const std::string& job) {
  ASSIGN_OR_RETURN(JobHandle handle, Open(locator, job));
  if (handle.reader_ == nullptr) return handle;
  const JobReference gone = handle.Reference();
  return absl::FailedPreconditionError(
      absl::StrCat("job ", gone.job, " has ended or lost its server; 'muster status ", gone.job,
                   gone.options.empty() ? "" : " ", gone.options, "' shows how"));
}

JobReference JobHandle::Reference() const {
  return {.job = client_.caller().job, .options = locator_->ShellWords()};
}

absl::StatusOr<std::string> ParseJob(const std::string& word) {
  if (word.empty()) return InvalidArgument("an empty word names no job; 'muster jobs' lists them");
  return word;
}

Option JobArgument(std::string& job) {
  return {"JOB", "", "A job's name or id (inside a task its own, otherwise the latest)",
          Store(job, ParseJob)};
}

Option JobFlag(std::string& job) {
  Option option = JobArgument(job);
  option.names = "--job";
  option.value_name = "JOB";
  return option;
}

Option TimeoutFlag(absl::Duration& timeout) {
  return {"--timeout", "DURATION", "Give up after this long, with status 125 (no limit)",
          Store(timeout, ParseDuration)};
}

}  // namespace muster
