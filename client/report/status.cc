#include "client/report/status.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/table.h"
#include "client/report/task_table.h"
#include "client/report/time_account.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr int kUsualTaskRows = 32;
constexpr int kFewestTaskRows = 4;
constexpr size_t kMostListed = 6;
constexpr int kMostNotices = 3;

std::string TasksLine(const v1::JobStatus& job) {
  if (job.tasks().empty()) return absl::StrCat("roles: ", DescribeShape(job.shape()), "\n");
  std::set<int> hosts;
  std::map<std::string, int> counts;
  for (const v1::TaskStatus& task : job.tasks()) {
    if (!task.host().empty()) hosts.insert(task.host_index());
    ++counts[TaskStateName(job, task)];
  }
  std::vector<std::string> states;
  states.reserve(counts.size());
  for (const auto& [state, count] : counts) {
    states.push_back(absl::StrCat(count, " ", StateAfterCount(state)));
  }
  return absl::StrCat(Plural(job.tasks_size(), "task"), " on ", Plural(std::ssize(hosts), "host"),
                      ": ", ListSome(states, kMostListed), "\n");
}

// Returns a line for each kind of host that runs no task, and one for each of the first errors.
std::string HostLines(const v1::JobStatus& job, const Style& style) {
  std::map<v1::HostStatus::State, std::vector<std::string>> names;
  std::string errors;
  // The key is a node rank. Only a host that was taken back has a login above 0.
  std::map<int, int> latest_login;
  for (const v1::HostStatus& host : job.hosts()) {
    if (host.login() > 0) latest_login[host.node_rank()] = host.login();
  }
  for (const v1::HostStatus& host : job.hosts()) {
    if (host.has_node_rank() && host.login() < latest_login[host.node_rank()]) continue;
    // OutageLines() has these.
    if (host.lost_at() != 0) continue;
    std::vector<std::string>& alike = names[host.state()];
    alike.push_back(OneLine(host.name()));
    const std::string& error = host.state() == v1::HostStatus::SICK ? host.fault() : host.error();
    if (!error.empty() && alike.size() <= kMostNotices) {
      absl::StrAppend(&errors, "  ", alike.back(), ": ", Shorten(OneLine(error), 200), "\n");
    }
    const std::string silence = FormatElapsed(host.last_heard_at(), job.now_at());
    if (host.state() == v1::HostStatus::DISCONNECTED) {
      absl::StrAppend(&alike.back(), " (for ", silence, ")");
    } else if (host.state() == v1::HostStatus::LOST && host.last_heard_at() != 0 &&
               !job.has_verdict()) {
      absl::StrAppend(&alike.back(), " (last heard ", silence, " ago)");
    }
  }
  std::string lines;
  const auto add = [&](v1::HostStatus::State state, absl::string_view label, Tone tone) {
    if (names[state].empty()) return;
    absl::StrAppend(&lines, style.Paint(tone, label), ": ", ListSome(names[state], kMostListed),
                    "\n");
  };
  add(v1::HostStatus::EXPECTED, "hosts not heard from", Tone::kWarning);
  add(v1::HostStatus::SPARE, "spare hosts", Tone::kPlain);
  add(v1::HostStatus::DISCONNECTED, "disconnected hosts", Tone::kWarning);
  add(v1::HostStatus::SICK, "sick hosts", Tone::kBad);
  add(v1::HostStatus::LOST, "lost hosts", Tone::kBad);
  return lines + errors;
}

// Says what is not known just now, what is awaited, and until when.
std::string OutageLines(const v1::JobStatus& job, const Style& style) {
  std::vector<std::string> lines;
  std::vector<std::string> silent;
  const v1::HostStatus* first_lost = nullptr;
  for (const v1::HostStatus& host : job.hosts()) {
    if (host.lost_at() == 0) continue;
    silent.push_back(absl::StrCat(OneLine(host.name()), " (last heard ",
                                  FormatElapsed(host.last_heard_at(), job.now_at()), " ago)"));
    if (first_lost == nullptr || host.lost_at() < first_lost->lost_at()) first_lost = &host;
  }
  if (first_lost != nullptr) {
    lines.push_back(absl::StrCat("silent hosts: ", ListSome(silent, kMostNotices), "; ",
                                 OneLine(first_lost->name()), " will be declared lost in ",
                                 FormatElapsed(job.now_at(), first_lost->lost_at()),
                                 " unless it answers"));
  }
  if (!job.takeover().empty()) {
    lines.push_back(absl::StrCat("the next attempt waits up to ",
                                 FormatElapsed(job.now_at(), job.takeover_at()), " more, until ",
                                 OneLine(job.takeover())));
  }
  if (job.stored_at() != 0) {
    lines.push_back(absl::StrCat("the job's server is gone, and last stored this status ",
                                 FormatElapsed(job.stored_at(), job.now_at()),
                                 " ago; its tasks keep running for up to --reconnect-window"));
  }
  std::string text;
  for (const std::string& line : lines) {
    absl::StrAppend(&text, style.Paint(Tone::kWarning, line), "\n");
  }
  return text;
}

std::string AddressLines(const v1::JobStatus& job) {
  if (job.has_verdict()) return "";
  std::vector<std::string> lines;
  for (const v1::TaskStatus& task : job.tasks()) {
    if (task.state().phase() != v1::TaskState::RUNNING || lines.size() >= kMostListed) continue;
    const int role = FindRole(job.shape(), task.task().role());
    if (role < 0 || job.shape().roles(role).kind() != v1::Role::SIDECAR) continue;
    lines.push_back(absl::StrCat("sidecar ", TaskName(task.task()), ": ", OneLine(task.address())));
  }
  for (const auto& [name, url] :
       std::map<std::string, std::string>(job.urls().begin(), job.urls().end())) {
    lines.push_back(absl::StrCat("url ", OneLine(name), ": ", OneLine(url)));
  }
  return lines.empty() ? "" : absl::StrJoin(lines, "\n") + "\n";
}

std::string NoticeLines(const v1::JobStatus& job) {
  std::string lines;
  for (int i = std::max(job.notices_size() - kMostNotices, 0); i < job.notices_size(); ++i) {
    const v1::Notice& notice = job.notices(i);
    if (job.has_hang() && absl::EndsWith(notice.text(), job.hang().summary())) continue;
    absl::StrAppend(&lines, FormatElapsed(notice.at(), job.now_at()),
                    " ago: ", OneLine(notice.text()), "\n");
  }
  return lines;
}

int TaskRowsFor(const StatusView& view, const Style& style, absl::string_view head) {
  if (view.all || !view.tasks.empty()) return kEveryRow;
  if (!view.fit || style.rows == 0) return kUsualTaskRows;
  // An empty line, the headings, the footnote and the cursor take a row each.
  const int taken = static_cast<int>(std::count(head.begin(), head.end(), '\n')) + 4;
  return std::max(style.rows - taken, kFewestTaskRows);
}

}  // namespace

std::string FormatElapsed(double from_at, double to_at) {
  return HumanDuration(absl::Seconds(std::max(to_at - from_at, 0.0)));
}

Cell JobState(const v1::JobStatus& job) {
  const auto lower = [](const std::string& name) { return absl::AsciiStrToLower(name); };
  if (job.waits_for_resources()) return {"waiting", Tone::kWarning};
  if (!job.has_verdict()) return {lower(v1::JobStatus::Phase_Name(job.phase())), Tone::kStrong};
  const v1::Verdict::Result result = job.verdict().result();
  if (job.policy().dry_run() && result == v1::Verdict::SUCCEEDED) return "dry run";
  return {lower(v1::Verdict::Result_Name(result)), result == v1::Verdict::SUCCEEDED ? Tone::kGood
                                                   : result == v1::Verdict::FAILED
                                                       ? Tone::kBad
                                                       : Tone::kWarning};
}

std::string JobDuration(const v1::JobStatus& job) {
  return FormatElapsed(job.created_at(), job.has_verdict() ? job.ended_at() : job.now_at());
}

std::string JobNote(const v1::JobStatus& job) {
  if (job.has_hang()) return HangLine(job);
  if (job.verdict().result() == v1::Verdict::SUCCEEDED) return "";
  return OneLine(job.has_verdict() ? job.verdict().summary() : job.waiting_for());
}

std::string FormatHostLines(const v1::JobStatus& job) { return HostLines(job, Style()); }

std::string JobTitle(const v1::JobStatus& job) {
  if (job.name().empty() || job.name() == job.id()) return absl::StrCat("job ", job.id());
  return absl::StrCat("job ", job.name(), " (", job.id(), ")");
}

std::string HangLine(const v1::JobStatus& job) {
  const absl::Duration waited = absl::Seconds(std::max(job.now_at() - job.hang().since_at(), 0.0));
  return absl::StrCat("no progress for ", HumanDuration(absl::Trunc(waited, absl::Seconds(1))),
                      ": ", OneLine(job.hang().summary()));
}

std::vector<std::string> NoticeFeed::TakeNew(const v1::JobStatus& job) {
  std::vector<std::string> lines;
  if (!last_taken_ && job.has_hang()) lines.push_back(HangLine(job));
  for (const v1::Notice& notice : job.notices()) {
    if (last_taken_ && notice.number() > *last_taken_) lines.push_back(notice.text());
  }
  last_taken_ = job.notices().empty() ? 0 : job.notices().rbegin()->number();
  return lines;
}

std::string FormatJobLine(const v1::JobStatus& job, const Style& style) {
  const Cell state = JobState(job);
  std::string line = absl::StrCat(JobTitle(job), ": ", style.Paint(state.tone, state.text));
  if (job.has_verdict()) {
    if (job.verdict().exit_code() != 0) {
      absl::StrAppend(&line, " with status ", job.verdict().exit_code());
    }
    absl::StrAppend(&line, " after ", FormatElapsed(job.created_at(), job.ended_at()), ", ",
                    FormatElapsed(job.ended_at(), job.now_at()), " ago");
  } else {
    absl::StrAppend(&line, ", started ", FormatElapsed(job.created_at(), job.now_at()), " ago");
  }
  if (job.attempt() > 0) {
    absl::StrAppend(&line, "; attempt ", job.attempt(), ", ", job.restarts(), " of ",
                    Plural(job.policy().max_restarts(), "restart"), " spent");
  }
  return line + "\n";
}

std::string FormatWaitLines(const v1::JobStatus& job, const Style& style) {
  std::string text;
  if (!job.waiting_for().empty()) {
    absl::StrAppend(&text, style.Paint(Tone::kWarning, OneLine(job.waiting_for())), "\n");
  }
  if (job.restart_at() != 0) {
    absl::StrAppend(&text, "the job restarts in ", FormatElapsed(job.now_at(), job.restart_at()),
                    "\n");
  }
  if (job.has_hang()) absl::StrAppend(&text, style.Paint(Tone::kBad, HangLine(job)), "\n");
  return text + OutageLines(job, style);
}

std::string FormatStatus(const v1::JobStatus& job, const StatusView& view, const Style& style) {
  std::string text = FormatJobLine(job, style) + TasksLine(job) + view.record;
  absl::StrAppend(&text, FormatWaitLines(job, style), HostLines(job, style), AddressLines(job),
                  NoticeLines(job));
  text += FormatTimeAccount(job, view.all, style);
  const std::string table = FormatTaskTable(job, view.tasks, TaskRowsFor(view, style, text), style);
  if (!table.empty()) absl::StrAppend(&text, "\n", table);
  if (table.empty() && !job.tasks().empty()) text += "\nNo task matches --task.\n";
  const std::string verdict =
      job.has_verdict() ? FormatVerdict(job.verdict(), view.reference, style) : "";
  if (!verdict.empty()) absl::StrAppend(&text, "\n", absl::StripPrefix(verdict, "muster: "));
  return text;
}

std::string FormatJobs(const std::vector<v1::JobStatus>& jobs, const Style& style,
                       const std::map<std::string, std::string>& commands) {
  Table table({"ID", "NAME", "STATE", "USER", "HOSTS", "TASKS", "STARTED", "TIME", "RESTARTS",
               "COMMAND", "NOTE"});
  table.FitTerminal({"RESTARTS", "TASKS", "TIME", "COMMAND", "USER", "HOSTS", "STARTED"});
  const int command_width = style.columns > 0 ? std::max(style.columns / 4, 20) : 80;
  const absl::TimeZone zone = absl::LocalTimeZone();
  for (const v1::JobStatus& job : jobs) {
    const auto command = commands.find(job.id());
    table.Add({job.id(), job.name(), JobState(job), job.user(),
               Shorten(OneLine(job.host_list()), 32), absl::StrCat(job.tasks_wanted()),
               absl::FormatTime("%Y-%m-%d %H:%M", FromSeconds(job.created_at()), zone),
               JobDuration(job), job.restarts() == 0 ? "" : absl::StrCat(job.restarts()),
               command == commands.end() ? "" : Shorten(OneLine(command->second), command_width),
               Shorten(JobNote(job), 80)});
  }
  return table.Format(style);
}

}  // namespace muster
