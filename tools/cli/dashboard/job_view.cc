#include "tools/cli/dashboard/job_view.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/units.h"
#include "client/report/status.h"
#include "client/report/table.h"
#include "client/report/task_table.h"
#include "client/report/timeline.h"
#include "proto/shape.h"
#include "tools/cli/dashboard/job_list.h"
#include "tools/cli/dashboard/task_view.h"
#include "tools/record/run_records.h"

namespace muster {
namespace {

constexpr int kMostOddTasks = 12;

void SetHeadline(const v1::JobStatus& job, const JobReference& reference,
                 dashboard::JobView& view) {
  const auto format = [&](const Style& style) {
    return (job.has_verdict() ? FormatVerdict(job.verdict(), reference, style) : "") +
           FormatWaitLines(job, style);
  };
  const std::string plain = format(Style());
  const std::string painted = format(kPaintedStyle);
  if (plain.empty()) return;
  // The first line is the headline, which needs no colour.
  view.set_headline(std::string(absl::StripPrefix(plain.substr(0, plain.find('\n')), "muster: ")));
  view.set_details(painted.substr(painted.find('\n') + 1));
}

// Each of these lines reads "label: text".
void AddLinesAsFacts(Facts& facts, absl::string_view lines) {
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(absl::StripLeadingAsciiWhitespace(line), absl::MaxSplits(": ", 1));
    AddFact(facts, parts.first, parts.second);
  }
}

void AddJobFacts(const v1::JobStatus& job, const RunSummary& run, dashboard::JobView& view) {
  Facts& facts = *view.mutable_facts();
  AddFact(facts, "Command", run.command());
  AddFact(facts, "Options", run.options());
  AddFact(facts, "Directory", run.directory());
  if (!run.git_commit().empty()) {
    AddFact(facts, "Commit", run.git_commit() + (run.git_dirty() ? ", with changes" : ""));
  }
  AddFact(facts, "Snapshot", run.snapshot());
  for (const std::string& note : run.notes()) AddFact(facts, "Note", note);
  AddFact(facts, "User", view.row().user());
  AddFact(facts, "Roles", DescribeShape(job.shape()));
  AddFact(facts, "Hosts", view.row().hosts());
  AddLinesAsFacts(facts, FormatHostLines(job));
}

void AddUrls(const v1::JobStatus& job, Facts& urls) {
  for (const auto& [name, url] :
       std::map<std::string, std::string>(job.urls().begin(), job.urls().end())) {
    AddFact(urls, name, url);
    const bool is_web =
        absl::StartsWithIgnoreCase(url, "http://") || absl::StartsWithIgnoreCase(url, "https://");
    // A browser drops tabs and newlines from a link, which would then differ from its text.
    if (is_web && std::ranges::none_of(url, absl::ascii_isspace)) {
      urls.rbegin()->set_link(urls.rbegin()->text());
    }
  }
}

std::string KindLabel(const std::string& state, dashboard::Look look) {
  if (look == dashboard::AT_FAULT) return state + ", at fault";
  if (look == dashboard::ODD) return state + ", unlike the others";
  return look == dashboard::WAITING ? state + ", no progress" : state;
}

void AddToRanges(int kind, int role, int index, dashboard::TaskMap& map) {
  const int last = map.range_sizes_size() - 1;
  if (last >= 0 && map.range_kinds(last) == kind && map.range_roles(last) == role &&
      map.range_first_indices(last) + map.range_sizes(last) == index) {
    map.set_range_sizes(last, map.range_sizes(last) + 1);
    return;
  }
  map.add_range_kinds(kind);
  map.add_range_roles(role);
  map.add_range_first_indices(index);
  map.add_range_sizes(1);
}

dashboard::TaskMap MakeTaskMap(const v1::JobStatus& job,
                               const std::vector<TaskAnomaly>& anomalies) {
  std::vector<int> places(job.tasks_size());
  std::iota(places.begin(), places.end(), 0);
  // Hosts come in the order of their first tasks. Agents that give one name share an entry.
  absl::flat_hash_map<absl::string_view, int> host_numbers;
  std::vector<int> host_of;
  host_of.reserve(places.size());
  dashboard::TaskMap map;
  for (const v1::TaskStatus& task : job.tasks()) {
    const auto [host, is_new] = host_numbers.try_emplace(task.host(), map.host_names_size());
    if (is_new) {
      map.add_host_names(OneLine(task.host()));
      map.add_host_sizes(0);
    }
    ++map.mutable_host_sizes()->at(host->second);
    host_of.push_back(host->second);
  }
  std::ranges::stable_sort(places, {}, [&](int place) { return host_of[place]; });

  for (const v1::Role& role : job.shape().roles()) map.add_roles(role.name());
  absl::flat_hash_map<std::pair<std::string, dashboard::Look>, int> kind_numbers;
  for (const int place : places) {
    const v1::TaskStatus& task = job.tasks(place);
    const dashboard::Look look = LookOfTask(job, place, anomalies[place]);
    const auto [kind, is_new] =
        kind_numbers.try_emplace({TaskStateName(job, task), look}, map.kinds_size());
    dashboard::TaskMap::Kind& entry = is_new ? *map.add_kinds() : *map.mutable_kinds(kind->second);
    if (is_new) {
      entry.set_label(KindLabel(StateAfterCount(kind->first.first), look));
      entry.set_look(look);
    }
    entry.set_count(entry.count() + 1);
    AddToRanges(kind->second, FindRole(job.shape(), task.task().role()), task.task().index(), map);
  }
  return map;
}

// The kinds are in the order in which an attempt mostly goes through them.
void AddTimeSpent(const v1::TimeAccount& time,
                  google::protobuf::RepeatedPtrField<dashboard::TimeSpent>& list) {
  for (const auto& [kind, seconds] :
       {std::pair("starting", time.starting_s()), std::pair("waiting", time.waiting_s()),
        std::pair("running", time.running_s()), std::pair("detecting", time.detecting_s()),
        std::pair("restarting", time.restarting_s()), std::pair("ending", time.ending_s())}) {
    if (seconds <= 0) continue;
    dashboard::TimeSpent& spent = *list.Add();
    spent.set_kind(kind);
    spent.set_seconds(seconds);
    spent.set_duration(HumanDuration(absl::Seconds(seconds)));
  }
}

void AddAttempts(const v1::JobStatus& job, const JobReference& reference,
                 dashboard::JobView& view) {
  std::map<int, dashboard::AttemptView> attempts;
  for (const v1::AttemptTimes& times : job.attempt_times()) {
    dashboard::AttemptView& attempt = attempts[times.attempt()];
    attempt.set_begun_at(times.begun_at());
    attempt.set_duration(
        FormatElapsed(times.begun_at(), times.ended_at() > 0 ? times.ended_at() : job.now_at()));
    AddTimeSpent(times.time(), *attempt.mutable_time());
  }
  for (const v1::Verdict& verdict : job.earlier_attempts()) {
    attempts[verdict.attempt()].set_summary(OneLine(verdict.summary()));
    attempts[verdict.attempt()].set_details(FormatAttempt(verdict, reference, kPaintedStyle));
  }
  dashboard::AttemptView& last = attempts[job.attempt()];
  last.set_summary(job.has_verdict() ? OneLine(job.verdict().summary()) : JobState(job).text);
  if (job.verdict().result() == v1::Verdict::FAILED) {
    last.set_details(FormatAttempt(job.verdict(), reference, kPaintedStyle));
  }
  for (auto& [number, attempt] : attempts) {
    attempt.set_number(number);
    *view.add_attempts() = std::move(attempt);
  }
}

}  // namespace

std::vector<int> GravestFirst(const std::vector<TaskAnomaly>& anomalies) {
  std::vector<int> places(anomalies.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, [&](int place) { return anomalies[place].level; });
  return places;
}

dashboard::JobView MakeJobView(const v1::JobStatus& job, const Locator& locator) {
  // A job of `muster join` has no record.
  const RunSummary run =
      RunRecords(locator.state_dir_option()).Summary(job.id()).value_or(RunSummary());
  const JobReference reference = {job.id(), OneLine(locator.ShellWords())};
  dashboard::JobView view;
  *view.mutable_row() = MakeJobRow(job, run);
  SetHeadline(job, reference, view);
  AddJobFacts(job, run, view);
  AddUrls(job, *view.mutable_urls());
  for (const v1::Notice& notice : job.notices()) {
    dashboard::JobView::Notice& shown = *view.add_notices();
    shown.set_at(notice.at());
    shown.set_text(OneLine(notice.text()));
  }

  const std::vector<TaskAnomaly> anomalies = FindAnomalies(job);
  *view.mutable_map() = MakeTaskMap(job, anomalies);
  for (const int place : GravestFirst(anomalies)) {
    if (anomalies[place].level == TaskAnomaly::kNone) break;
    if (view.odd_tasks_size() < kMostOddTasks) {
      *view.add_odd_tasks() = SummarizeTask(job, place, anomalies[place]);
    } else {
      view.set_more_odd_tasks(view.more_odd_tasks() + 1);
    }
  }

  AddAttempts(job, reference, view);
  AddTimeSpent(job.time(), *view.mutable_time());
  view.set_host_timeline(FormatTimeline(job, /*all=*/false, kPaintedStyle));
  *view.mutable_usage() = job.usage();
  return view;
}

}  // namespace muster
