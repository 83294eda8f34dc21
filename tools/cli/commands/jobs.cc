#include <unistd.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/console.h"
#include "client/report/status.h"
#include "muster/v1/control.pb.h"
#include "proto/json.h"
#include "tools/cli/command.h"
#include "tools/cli/job_lookup/locator.h"
#include "tools/record/run_records.h"

namespace muster {
namespace {

class JobsCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS]",
        .description = "Lists the jobs of a server or of the state directory, oldest first.",
        .options = {{"--live", "", "Leave out the jobs that have ended", Store(live_)},
                    {"-q,--quiet", "", "Print only their ids", Store(quiet_)},
                    {"--json", "", "Print the protocol's ListJobsResponse as JSON", Store(json_)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"What has run here?", "muster jobs"},
                     {"Stop all of a server's jobs",
                      "muster jobs --live -q --ticket t | xargs -r muster stop --ticket t"}},
    };
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(std::vector<v1::JobStatus> jobs, locator_.List());
    if (live_) std::erase_if(jobs, [](const v1::JobStatus& job) { return job.has_verdict(); });
    ASSIGN_OR_RETURN(const std::string text, Format(std::move(jobs)));
    if (text.empty() && !quiet_) Say(live_ ? "no job is running" : "there are no jobs");
    return PrintResult(text);
  }

 private:
  absl::StatusOr<std::string> Format(std::vector<v1::JobStatus> jobs) const {
    if (json_) {
      v1::ListJobsResponse list;
      for (v1::JobStatus& job : jobs) *list.add_jobs() = std::move(job);
      return MessageJson(list, /*indented=*/true);
    }
    if (!quiet_) return FormatJobs(jobs, Style::Of(STDOUT_FILENO), CommandsOf(jobs));
    std::string ids;
    for (const v1::JobStatus& job : jobs) absl::StrAppend(&ids, job.id(), "\n");
    return ids;
  }

  // A server knows no commands, so these are only those of the jobs that were launched from here.
  std::map<std::string, std::string> CommandsOf(const std::vector<v1::JobStatus>& jobs) const {
    const RunRecords records(locator_.state_dir_option());
    std::map<std::string, std::string> commands;
    for (const v1::JobStatus& job : jobs) {
      if (const auto run = records.Summary(job.id())) commands[job.id()] = run->command();
    }
    return commands;
  }

  Locator locator_;
  bool live_ = false;
  bool quiet_ = false;
  bool json_ = false;
};

const CommandEntry kJobs = {"jobs", "List the jobs, running and ended", Make<JobsCommand>};

}  // namespace
}  // namespace muster
