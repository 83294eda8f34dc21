// muster report: a job's page as one file.
#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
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

// So many tasks have their facts, their stack and kReportedLinesOfATask lines in the report.
constexpr size_t kMostReportedTasks = 64;
constexpr int kReportedLinesOfATask = 100;
// The other tasks share this many lines.
constexpr int kReportedLinesOfOthers = 20000;
// Each of the two groups shares this many bytes. Progress bars and long lines make a tail larger
// than its number of lines suggests.
constexpr size_t kMostReportedLogBytes = 4 << 20;

// Returns the task of a line such as "[worker:0] text", or nothing for a line of Muster's own.
std::string TaskOfLine(absl::string_view line) {
  return absl::ConsumePrefix(&line, "[") ? std::string(line.substr(0, line.find(']'))) : "";
}

// Keeps the last lines of each task, up to a size. A task that prints much pushes out only its own,
// and so not those of the task at fault, which mostly end first.
class LogEnds {
 public:
  explicit LogEnds(size_t tasks) : bytes_of_a_task_(kMostReportedLogBytes / tasks) {}

  void Add(const std::string& line) {
    TaskEnd& end = ends_[TaskOfLine(line)];
    end.lines.push_back(lines_.insert(lines_.end(), line));
    for (end.bytes += line.size(); end.bytes > bytes_of_a_task_; end.lines.pop_front()) {
      end.bytes -= end.lines.front()->size();
      lines_.erase(end.lines.front());
      cut_ = true;
    }
  }
  // They are in the order in which they were added.
  const std::list<std::string>& lines() const { return lines_; }
  // Returns such as "the last 100 lines".
  std::string Describe(int tail) const {
    return absl::StrCat("the last ", tail == 1 ? "line" : absl::StrCat(tail, " lines"),
                        cut_ ? absl::StrCat(" (up to ", HumanBytes(bytes_of_a_task_), ")") : "");
  }

 private:
  struct TaskEnd {
    std::list<std::list<std::string>::iterator> lines;
    size_t bytes = 0;
  };

  const size_t bytes_of_a_task_;
  std::list<std::string> lines_;
  std::map<std::string, TaskEnd> ends_;
  bool cut_ = false;
};

class ReportCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] [JOB]",
        .description =
            "Writes a job's page of the dashboard as one HTML file, which opens in any browser "
            "with no server. It holds the verdict, the map of tasks, the attempts, the use of "
            "resources, the stacks and the ends of the logs.",
        .options = {JobArgument(),
                    {"-o,--output", "FILE",
                     "Where to write it; - is stdout (default: muster-ID.html)", Store(output_)},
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

  // The lines of `tasks` come last, where the page opens the log.
  absl::Status AddLogEnds(const v1::JobStatus& job, const std::vector<std::string>& tasks,
                          dashboard::Report& report) const {
    const int others = job.tasks_size() - static_cast<int>(tasks.size());
    std::string caption = "The report holds ";
    if (others > 0 && others <= kReportedLinesOfOthers) {
      const int tail = std::min(kReportedLinesOfOthers / others, kReportedLinesOfATask);
      LogEnds ends(others);
      RETURN_IF_ERROR(ReadTails(job, /*tasks=*/{}, tail, [&](const std::string& line) {
        if (report.tasks().count(TaskOfLine(line)) == 0) ends.Add(line);
      }));
      for (const std::string& line : ends.lines()) report.add_log_lines(line);
      absl::StrAppend(&caption, ends.Describe(tail), " of each task. After those come ");
    }
    // A job that is still gathering has no tasks.
    LogEnds ends(std::max<size_t>(tasks.size(), 1));
    RETURN_IF_ERROR(ReadTails(job, tasks, kReportedLinesOfATask,
                              [&](const std::string& line) { ends.Add(line); }));
    for (const std::string& line : ends.lines()) report.add_log_lines(line);
    report.set_log_caption(absl::StrCat(
        caption, ends.Describe(kReportedLinesOfATask), " of ",
        others == 0
            ? "each task."
            : absl::StrCat(tasks.size(),
                           " tasks, for which the failed and unusual ones were picked first.")));
    return absl::OkStatus();
  }

  // No tasks means all.
  absl::Status ReadTails(const v1::JobStatus& job, const std::vector<std::string>& tasks, int tail,
                         absl::FunctionRef<void(const std::string& line)> take) const {
    ASSIGN_OR_RETURN(
        const ViewOptions view,
        ParseLogParameters({{"task", absl::StrJoin(tasks, ",")}, {"tail", absl::StrCat(tail)}}));
    return ReadLogLines(locator_, job.id(), view, [&](const dashboard::LogBatch& batch) {
      for (const std::string& line : batch.lines()) take(line);
      return true;
    });
  }

  std::string output_;
};

const CommandEntry kReportOfJob = {"report", "Write a job's page as one HTML file",
                                   Make<ReportCommand>};

}  // namespace
}  // namespace muster
