#include "tests/unit/core/transcript_format.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/signals.h"
#include "proto/tasks.h"

namespace muster {
namespace {

void AddVerdict(const v1::Verdict& verdict, std::vector<std::string>& lines) {
  lines.push_back(absl::StrCat(v1::Verdict::Result_Name(verdict.result()), " ", verdict.exit_code(),
                               ": ", verdict.summary()));
  if (verdict.fallen_count() > 0) absl::StrAppend(&lines.back(), "; fell: ", verdict.fallen());
  for (const v1::TaskStatus& suspect : verdict.suspects()) {
    lines.push_back(absl::StrCat("suspect: ", TaskName(suspect.task()), " ", suspect.evidence()));
  }
  for (const std::string& note : verdict.notes()) lines.push_back("note: " + note);
}

std::string DescribeWanted(const v1::Wanted& wanted) {
  std::string line = absl::StrCat("attempt ", wanted.attempt());
  if (wanted.placement().assignments().empty()) line += " spare";
  for (const v1::Assignment& task : wanted.placement().assignments()) {
    absl::StrAppend(&line, ", ", v1::Assignment::Want_Name(task.want()), " ",
                    TaskName(task.task()));
    if (task.want() == v1::Assignment::STOP) {
      absl::StrAppend(&line, " by ", SignalName(wanted.stop_signal()));
    } else if (task.want() < v1::Assignment::STOP && task.has_rank()) {
      absl::StrAppend(&line, " rank ", task.rank(), "/", wanted.placement().world_size(), " local ",
                      task.local_rank(), "/", wanted.placement().local_world_size());
    }
    if (!task.devices().empty()) absl::StrAppend(&line, " on ", absl::StrJoin(task.devices(), "+"));
  }
  for (const v1::SignalOrder& signal : wanted.signals()) {
    absl::StrAppend(&line, ", signal ", signal.id(), "=", SignalName(signal.signal()));
  }
  for (const v1::ClusterSpec::Entry& role : wanted.spec().roles()) {
    absl::StrAppend(&line, ", ", role.role(), "=", absl::StrJoin(role.addresses(), ","));
  }
  return line;
}

}  // namespace

std::vector<std::string> Summarize(const v1::RegisterResponse& response) {
  std::vector<std::string> lines = {"registered in " + response.job_id()};
  if (response.has_verdict()) AddVerdict(response.verdict(), lines);
  return lines;
}

std::vector<std::string> Summarize(const v1::AgentOrder& order) {
  std::vector<std::string> lines;
  if (order.has_registered()) lines.push_back("registered in " + order.registered().job_id());
  for (const v1::Notice& notice : order.notices()) lines.push_back("notice: " + notice.text());
  if (order.has_wanted()) lines.push_back(DescribeWanted(order.wanted()));
  if (order.acknowledged() == 0 && !order.waiting_for().empty()) {
    lines.push_back(order.waiting_for());
  }
  if (order.health_check() != 0) lines.emplace_back("check your health");
  if (order.has_input()) {
    lines.push_back(absl::StrCat("input at ", order.input().offset(), " '", order.input().data(),
                                 "'", order.input().end() ? " and its end" : ""));
  }
  if (order.has_verdict()) AddVerdict(order.verdict(), lines);
  return lines;
}

std::vector<std::string> Summarize(const v1::JobStatus& status) {
  std::vector<std::string> lines = {absl::StrCat(
      status.id(), " ", v1::JobStatus::Phase_Name(status.phase()), " attempt ", status.attempt())};
  if (!status.waiting_for().empty()) absl::StrAppend(&lines[0], ", ", status.waiting_for());
  for (const v1::HostStatus& host : status.hosts()) {
    absl::StrAppend(&lines[0], ", ", host.name(), " ", v1::HostStatus::State_Name(host.state()));
  }
  for (const v1::TaskStatus& task : status.tasks()) {
    lines.push_back(absl::StrCat(TaskName(task.task()), " ", task.host(), " ", task.address(), " ",
                                 v1::TaskState::Phase_Name(task.state().phase())));
  }
  if (status.has_verdict()) AddVerdict(status.verdict(), lines);
  return lines;
}

std::vector<std::string> SummarizeTime(const v1::JobStatus& status) {
  std::vector<std::string> lines;
  lines.reserve(status.attempt_times_size() + 1);
  for (const v1::AttemptTimes& attempt : status.attempt_times()) {
    lines.push_back(absl::StrCat(attempt.attempt(), ": ", attempt.time().ShortDebugString()));
  }
  lines.push_back("all: " + status.time().ShortDebugString());
  return lines;
}

}  // namespace muster
