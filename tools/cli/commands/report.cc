// muster report: a job's page as one file.
#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/console.h"
#include "base/text.h"
#include "client/report/status.h"
#include "proto/json.h"
#include "tools/cli/commands/job_command.h"
#include "tools/cli/dashboard/job_cache.h"
#include "tools/cli/dashboard/job_view.h"
#include "tools/cli/dashboard/log_lines.h"
#include "tools/cli/dashboard/page.h"
#include "tools/cli/dashboard/stacks_view.h"
#include "tools/cli/dashboard/task_view.h"

namespace muster {
namespace {

constexpr size_t kMostReportedTasks = 64;
constexpr int kReportedLinesOfATask = 100;
// Progress bars and long lines make a tail larger than its number of lines suggests.
constexpr size_t kMostReportedLogBytes = 4 << 20;

class ReportCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {.usage = "[OPTIONS] [JOB]",
            .description =
                "Writes a job's page of the dashboard as one HTML file, which opens in any browser "
                "with no server. It holds the verdict, the map of tasks, the attempts, the use of "
                "resources, the stacks and the ends of the logs.",
            .options = {JobArgument(),
                        {"-o,--output", "FILE", "Where to write it; - is stdout (muster-ID.html)",
                         Store(output_)},
                        locator_.TicketOption(),
                        locator_.StateDirOption()},
            .examples = {{"Send a failure to a colleague", "muster report resnet -o report.html"}}};
  }

  absl::StatusOr<int> Run() override {
    std::signal(SIGPIPE, SIG_IGN);
    ASSIGN_OR_RETURN(v1::JobStatus job, FetchWholeStatus(locator_, job_));
    absl::StatusOr<dashboard::Report> report = MakeReport(job);
    // A launcher's server may have ended with its job meanwhile.
    if (absl::IsUnavailable(report.status())) {
      ASSIGN_OR_RETURN(job, FetchWholeStatus(locator_, job.id()));
      report = MakeReport(job);
    }
    RETURN_IF_ERROR(report.status());
    ASSIGN_OR_RETURN(const std::string json, MessageJson(*report, /*indented=*/false));
    const std::string html = PageHtml(json);
    if (output_ == "-") return PrintResult(html);
    const std::string path = output_.empty() ? absl::StrCat("muster-", job.id(), ".html") : output_;
    // The file is meant to be passed on, so it is as open as the umask allows.
    ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
    RETURN_IF_ERROR(Annotate(WriteAll(file.get(), html), path));
    Say(absl::StrCat("wrote the report on ", JobTitle(job), " to ", Printable(path)));
    return 0;
  }

 private:
  absl::StatusOr<dashboard::Report> MakeReport(const v1::JobStatus& job) const {
    dashboard::Report report;
    report.set_made_at(ToSeconds(absl::Now()));
    *report.mutable_job() = MakeJobView(job, locator_);
    ASSIGN_OR_RETURN(const JobStacks stacks, JobStacks::Read(locator_, job, /*task=*/""));
    *report.mutable_stacks() = stacks.View(/*task=*/"");

    const std::vector<TaskAnomaly> anomalies = FindAnomalies(job);
    std::vector<int> places = GravestFirst(anomalies);
    places.resize(std::min(places.size(), kMostReportedTasks));
    std::vector<std::string> names;
    names.reserve(places.size());
    for (const int place : places) {
      const std::string& name = names.emplace_back(TaskName(job.tasks(place).task()));
      (*report.mutable_tasks())[name] = MakeTaskView(job, place, anomalies[place]);
      (*report.mutable_task_stacks())[name] = stacks.View(name);
    }
    const absl::Status logs = AddLogEnds(job, names, report);
    if (absl::IsUnavailable(logs)) return logs;
    if (!logs.ok()) {
      report.set_log_caption(Printable(absl::StrCat("The logs are missing: ", logs.message())));
      Say(absl::StrCat("the report has no logs: ", logs.message()));
    }
    return report;
  }

  absl::Status AddLogEnds(const v1::JobStatus& job, const std::vector<std::string>& tasks,
                          dashboard::Report& report) const {
    ASSIGN_OR_RETURN(const ViewOptions view,
                     ParseLogParameters({{"task", absl::StrJoin(tasks, ",")},
                                         {"tail", absl::StrCat(kReportedLinesOfATask)}}));
    std::deque<std::string> lines;
    size_t bytes = 0;
    bool cut = false;
    RETURN_IF_ERROR(ReadLogLines(locator_, job.id(), view, [&](const dashboard::LogBatch& batch) {
      for (const std::string& line : batch.lines()) bytes += lines.emplace_back(line).size();
      for (; bytes > kMostReportedLogBytes; lines.pop_front()) {
        bytes -= lines.front().size();
        cut = true;
      }
      return true;
    }));
    for (std::string& line : lines) report.add_log_lines(std::move(line));
    const std::string which =
        std::ssize(tasks) == job.tasks_size()
            ? "each task"
            : absl::StrCat(tasks.size(), " of ", job.tasks_size(), " tasks, the odd ones first");
    report.set_log_caption(absl::StrCat(
        "The last ", kReportedLinesOfATask, " lines of ", which,
        cut ? absl::StrCat(", cut to the last ", HumanBytes(kMostReportedLogBytes)) : "", "."));
    return absl::OkStatus();
  }

  std::string output_;
};

const CommandEntry kReportOfJob = {"report", "Write a job's page as one HTML file",
                                   Make<ReportCommand>};

}  // namespace
}  // namespace muster
