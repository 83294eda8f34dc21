#include "tools/cli/dashboard/job_list.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/report/status.h"
#include "client/report/table.h"
#include "deploy/plan/host_pattern.h"
#include "tools/record/run_records.h"

namespace muster {
namespace {

constexpr int kLongestRowText = 1000;

dashboard::Look LookOfJob(const v1::JobStatus& job) {
  switch (job.verdict().result()) {
    case v1::Verdict::SUCCEEDED:
      return dashboard::SUCCEEDED;
    case v1::Verdict::FAILED:
      return dashboard::AT_FAULT;
    case v1::Verdict::STOPPED:
      return dashboard::STOPPED;
    default:
      if (job.has_hang()) return dashboard::ODD;
      return job.phase() == v1::JobStatus::RUNNING ? dashboard::RUNNING : dashboard::PENDING;
  }
}

// Returns each name in a list such as "gpu[01-16],login".
std::string SpellOutHosts(absl::string_view list) {
  constexpr int kMostNamesOfAPattern = 1024;
  std::string names;
  for (const absl::string_view pattern : SplitOutsideBrackets(list, ",")) {
    // The end of a list that was cut short is no pattern.
    const auto hosts = ExpandHostPattern(pattern, kMostNamesOfAPattern);
    if (hosts.ok()) absl::StrAppend(&names, absl::StrJoin(*hosts, " "), " ");
  }
  return names;
}

// The record also has the hosts that a long list leaves out.
bool HasWords(const dashboard::JobRow& row, const RunSummary& run,
              const std::vector<std::string>& words) {
  if (words.empty()) return true;
  const std::string text = absl::AsciiStrToLower(
      absl::StrJoin({row.id(), row.name(), row.state(), row.user(), row.hosts(), run.command(),
                     row.note(), SpellOutHosts(row.hosts()), absl::StrJoin(run.hosts(), " ")},
                    " "));
  return std::ranges::all_of(
      words, [&](const std::string& word) { return absl::StrContains(text, word); });
}

}  // namespace

dashboard::JobRow MakeJobRow(const v1::JobStatus& job, const RunSummary& run) {
  dashboard::JobRow row;
  row.set_id(job.id());
  row.set_name(OneLine(job.name()));
  row.set_state(JobState(job).text);
  row.set_look(LookOfJob(job));
  row.set_ended(job.has_verdict());
  row.set_created_at(job.created_at());
  row.set_duration(JobDuration(job));
  row.set_tasks(job.tasks_wanted());
  row.set_restarts(job.restarts());
  row.set_user(OneLine(job.user().empty() ? run.user() : job.user()));
  row.set_hosts(OneLine(job.host_list()));
  row.set_command(Shorten(OneLine(run.command()), kLongestRowText));
  row.set_note(Shorten(JobNote(job), kLongestRowText));
  return row;
}

dashboard::JobList MakeJobList(const std::vector<v1::JobStatus>& jobs, absl::string_view search,
                               int limit, const Locator& locator) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(search), ' ', absl::SkipEmpty());
  const RunRecords records(locator.state_dir_option());
  dashboard::JobList list;
  for (const bool ended : {false, true}) {
    for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
      if (job->has_verdict() != ended) continue;
      const bool has_room = list.jobs_size() < limit;
      if (has_room || !words.empty()) {
        // A job of `muster join` has no record.
        const RunSummary run = records.Summary(job->id()).value_or(RunSummary());
        dashboard::JobRow row = MakeJobRow(*job, run);
        if (!HasWords(row, run, words)) continue;
        if (has_room) *list.add_jobs() = std::move(row);
      }
      list.set_matching(list.matching() + 1);
    }
  }
  return list;
}

}  // namespace muster
