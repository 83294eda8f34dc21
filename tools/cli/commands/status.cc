#include "client/report/status.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/allocation.h"
#include "client/report/live_view.h"
#include "client/report/timeline.h"
#include "proto/json.h"
#include "tools/cli/commands/job_command.h"
#include "tools/record/run_records.h"
#include "tools/run/outputs_lock.h"

namespace muster {
namespace {

// By default, a job's tasks outlive their standing server for as long.
constexpr absl::Duration kServerRestartTimeout = absl::Minutes(5);

absl::StatusOr<int> ParseAttemptNumber(const std::string& text) {
  int attempt = 0;
  if (absl::SimpleAtoi(text, &attempt) && attempt >= 0) return attempt;
  return InvalidArgument(Quoted(text), " is not an attempt; give a number from 0");
}

absl::StatusOr<v1::Verdict> VerdictOfAttempt(const v1::JobStatus& job, int attempt) {
  if (attempt == job.attempt() && job.has_verdict()) return job.verdict();
  for (const v1::Verdict& verdict : job.earlier_attempts()) {
    if (verdict.attempt() == attempt) return verdict;
  }
  if (attempt == job.attempt()) {
    return InvalidArgument("--attempt: attempt ", attempt, " has not ended");
  }
  if (attempt > job.attempt()) {
    return InvalidArgument("--attempt: the latest attempt of ", JobTitle(job), " is ",
                           job.attempt());
  }
  return InvalidArgument("--attempt: only the verdicts of the last ", job.earlier_attempts_size(),
                         " earlier attempts are kept; 'muster logs --attempt ", attempt,
                         "' has its output");
}

// Returns the status as JSON, with the run's summary as one more member. That is no field of
// JobStatus, because a server never holds a command.
absl::StatusOr<std::string> StatusJson(const v1::JobStatus& status,
                                       const std::optional<RunSummary>& run, bool indented) {
  ASSIGN_OR_RETURN(std::string json, MessageJson(status, indented));
  if (!run) return json;
  ASSIGN_OR_RETURN(std::string record, MessageJson(*run, indented));
  record.pop_back();
  json.erase(json.rfind(indented ? "\n}" : "}"));
  if (!indented) return absl::StrCat(json, R"(,"record":)", record, "}\n");
  return absl::StrCat(json, ",\n \"record\": ", absl::StrReplaceAll(record, {{"\n", "\n "}}),
                      "\n}\n");
}

class StatusCommand : public JobCommand {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS] [JOB]",
        .description =
            "Shows what a job and each of its tasks is doing, or why it ended. A large "
            "job is summarised, with the unusual tasks first: those that failed, lag "
            "behind, or are silent or idle while their peers are not.",
        .options =
            {JobArgument(),
             {"-w,--watch", "", "Keep it up to date until the job ends", Store(watch_)},
             {"--wait", "", "Wait for the job's end, and exit with the job's status", Store(wait_)},
             {"--interval", "TIME", "The time between updates (default: 1s)",
              Store(interval_, ParseDuration)},
             {"--task", "SELECTOR", "List these tasks, such as worker or worker:0-3",
              Store(tasks_, ParseSelector)},
             {"-a,--all", "", "List every task or host, however many", Store(all_)},
             {"--attempt", "N", "Show how this attempt ended, with its whole error and stacks",
              Store(attempt_, ParseAttemptNumber)},
             {"--timeline", "", "Draw how long each host spent in each step", Store(timeline_)},
             {"--devices", "", "List each host's devices, and the task on each", Store(devices_)},
             {"--json", "",
              "Print the protocol's JobStatus and the run's record as JSON; with --watch, one line "
              "for each update",
              Store(json_)},
             locator_.TicketOption(),
             locator_.StateDirOption()},
        .examples = {{"Follow the latest job", "muster status --watch"},
                     {"Which host was slow to start?", "muster status --timeline resnet"},
                     {"Why was it restarted?", "muster status --attempt 0 resnet"},
                     {"Go on if a detached job succeeds",
                      "muster status --wait resnet && ./evaluate.sh"},
                     {"For scripts", "muster status --json resnet | jq -r .phase"}},
    };
  }

  absl::StatusOr<int> Run() override {
    if (int{timeline_} + int{devices_} + int{json_} > 1) {
      return InvalidArgument("give only one of --timeline, --devices and --json");
    }
    if (interval_ < absl::Milliseconds(10)) return InvalidArgument("--interval: the least is 10ms");
    if (attempt_ && (watch_ || wait_ || timeline_ || devices_ || all_ || !tasks_.empty())) {
      return InvalidArgument("--attempt shows a verdict, and goes only with --json");
    }
    ASSIGN_OR_RETURN(LocatedJob job, locator_.Find(job_));
    if (attempt_) return ShowAttempt(job);
    if (wait_) RETURN_IF_ERROR(Await(job));
    LiveView view;
    NoticeFeed notices;
    while (true) {
      ASSIGN_OR_RETURN(
          v1::JobStatus status,
          locator_.CallOrReadEnded(job, [](const Client& client) { return client.GetJob(); }));
      const bool last = !watch_ || status.has_verdict();
      const Style style = json_ ? Style() : Style::Of(STDOUT_FILENO);
      ASSIGN_OR_RETURN(const std::string text,
                       Format(status, locator_.Reference(job.client), style));
      RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, json_ ? text : view.Replace(text, style, last)));
      // On a terminal, the status itself shows the notices and the verdict.
      const bool on_screen = isatty(STDOUT_FILENO) == 1;
      if (watch_ && !on_screen) {
        for (const std::string& line : notices.TakeNew(status)) Say(line);
      }
      if (watch_ && last && (!on_screen || json_ || timeline_ || devices_)) {
        PrintVerdict(status.verdict(), locator_.Reference(job.client));
      }
      if (last && wait_) AwaitOutputs(status.id());
      if (last) return wait_ ? status.verdict().exit_code() : 0;
      absl::SleepFor(interval_);
    }
  }

 private:
  // Under --watch this leaves the waiting to the updates.
  absl::Status Await(LocatedJob& job) const {
    if (job.IsOwn()) {
      return InvalidArgument("--wait: a job cannot end while one of its tasks waits for that");
    }
    Caller caller = job.client.caller();
    if (!job.HasEmbeddedServer()) caller.patience = kServerRestartTimeout;
    job.client = Client(job.client.connection(), caller);
    if (watch_) return absl::OkStatus();
    return locator_.CallOrReadEnded(job, [](const Client& client) { return client.AwaitEnd(); })
        .status();
  }

  absl::StatusOr<int> ShowAttempt(LocatedJob& job) const {
    ASSIGN_OR_RETURN(
        const v1::JobStatus status,
        locator_.CallOrReadEnded(job, [](const Client& client) { return client.GetJob(); }));
    ASSIGN_OR_RETURN(const v1::Verdict verdict, VerdictOfAttempt(status, *attempt_));
    absl::StatusOr<std::string> text =
        FormatAttempt(verdict, locator_.Reference(job.client), Style::Of(STDOUT_FILENO));
    if (json_) text = MessageJson(verdict, /*indented=*/true);
    RETURN_IF_ERROR(text.status());
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, *text));
    return 0;
  }

  absl::StatusOr<std::string> Format(v1::JobStatus& status, const JobReference& reference,
                                     const Style& style) const {
    StatusView view = {.tasks = tasks_, .all = all_, .fit = watch_, .reference = reference};
    const auto run = RunRecords(locator_.state_dir_option()).Summary(status.id());
    if (!json_ && !devices_ && !timeline_) {
      if (run) view.record = FormatRunSummary(*run);
      const std::string on_end = locator_.OnEndOutput(status.id());
      return FormatStatus(status, view, style) +
             (on_end.empty()
                  ? ""
                  : absl::StrCat("\nThe output of --on-end is in ", Printable(on_end), "\n"));
    }
    if (!tasks_.empty()) {
      auto& tasks = *status.mutable_tasks();
      const auto unwanted = [&](const v1::TaskStatus& task) {
        return !Matches(tasks_, task.task());
      };
      if (devices_) return InvalidArgument("--devices lists every task; leave out --task");
      tasks.erase(std::remove_if(tasks.begin(), tasks.end(), unwanted), tasks.end());
    }
    if (json_) return StatusJson(status, run, /*indented=*/!watch_);
    return FormatJobLine(status, style) +
           (devices_ ? FormatAllocation(status, style) : FormatTimeline(status, all_, style));
  }

  TaskRanges tasks_;
  absl::Duration interval_ = absl::Seconds(1);
  std::optional<int> attempt_;
  bool watch_ = false;
  bool wait_ = false;
  bool all_ = false;
  bool timeline_ = false;
  bool devices_ = false;
  bool json_ = false;
};

const CommandEntry kStatus = {"status", "Show what a job and its tasks are doing",
                              Make<StatusCommand>};

}  // namespace
}  // namespace muster
