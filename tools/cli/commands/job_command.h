#pragma once

#include <string>

#include "base/units.h"
#include "tools/cli/command.h"
#include "tools/cli/job_lookup/locator.h"

namespace muster {

// Refuses an empty word, as from an unset variable, which would mean the latest job.
inline absl::StatusOr<std::string> ParseJob(const std::string& word) {
  if (word.empty()) return InvalidArgument("an empty word names no job; 'muster jobs' lists them");
  return word;
}

// The base of the commands that act on one existing job.
class JobCommand : public Command {
 protected:
  // Returns the positional JOB of a command that only looks at the job.
  Option JobArgument() {
    return {
        "JOB", "",
        "A job's name, id or start of an id (default: inside a task its own, otherwise the latest)",
        Store(job_, ParseJob)};
  }
  Option JobToChange(const char* name, const char* value_name) {
    return {name, value_name,
            "A job's name or id (default: inside a task its own, otherwise the one live job)",
            Store(job_, ParseJob)};
  }
  // Returns --job, for a command whose positionals are something else.
  Option JobOption() { return JobToChange("--job", "JOB"); }
  Option TimeoutOption() {
    return {"--timeout", "TIME", "Give up after this long, with status 125 (default: no limit)",
            Store(timeout_, ParseDuration)};
  }

  Locator locator_;
  // The job's name or id as typed, or empty.
  std::string job_;
  absl::Duration timeout_ = Client::kForever;
};

}  // namespace muster
