#include "client/report/task_anomaly.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "client/report/median.h"
#include "proto/tasks.h"

namespace muster {
namespace {

constexpr double kLeastSuspectSilenceSeconds = 3;
constexpr double kSuspectFactor = 5;
constexpr double kBusyCpuPercent = 50;

// What is usual in one role.
struct RoleBaseline {
  v1::TaskState::Phase phase;
  // These are medians over its running tasks.
  double silence_s;
  double cpu_percent;
};

double SilentSeconds(const v1::JobStatus& job, const v1::TaskStatus& task) {
  return job.now_at() - std::max(task.last_output_at(), job.placed_at() + task.state().running_s());
}

RoleBaseline FindBaseline(const v1::JobStatus& job, int first, int end) {
  std::vector<v1::TaskState::Phase> phases;
  std::vector<double> silences;
  std::vector<double> loads;
  for (int i = first; i < end; ++i) {
    const v1::TaskStatus& task = job.tasks(i);
    phases.push_back(task.state().phase());
    if (task.state().phase() != v1::TaskState::RUNNING) continue;
    silences.push_back(SilentSeconds(job, task));
    loads.push_back(task.state().cpu_percent());
  }
  return {Median(phases), Median(silences), Median(loads)};
}

TaskAnomaly FindFault(const v1::JobStatus& job, const v1::TaskStatus& task) {
  const auto is_this_task = [&id = task.task()](const v1::TaskStatus& named) {
    return named.task().index() == id.index() && named.task().role() == id.role();
  };
  const v1::Verdict& verdict = job.verdict();
  if (std::ranges::any_of(verdict.culprits(), is_this_task)) {
    return {TaskAnomaly::kAtFault, "at fault"};
  }
  if (std::ranges::any_of(verdict.suspects(), is_this_task)) {
    return {TaskAnomaly::kFailed, "suspect"};
  }
  const v1::TaskState& state = task.state();
  if (task.lost()) return {TaskAnomaly::kFailed, "its host is lost"};
  if (IsOutOfTouch(job, task) && !job.has_verdict()) {
    return {TaskAnomaly::kFailed, "its host is silent"};
  }
  if (state.has_finalizer()) return {TaskAnomaly::kFailed, "its finalizer failed"};
  if (!state.problems().empty()) return {TaskAnomaly::kFailed, state.problems(0)};
  const v1::Exit& exit = state.exit();
  if (exit.code() != 0 && !exit.induced()) return {TaskAnomaly::kFailed, exit.detail()};
  return {};
}

TaskAnomaly CompareWithPeers(const v1::JobStatus& job, const v1::TaskStatus& task,
                             const RoleBaseline& baseline) {
  const v1::TaskState& state = task.state();
  if (task.host().empty()) return {TaskAnomaly::kSuspect, "no host has room for it"};
  if (task.straggler() && !job.has_hang()) {
    return {TaskAnomaly::kSuspect, "slow: holds the others up"};
  }
  if (state.phase() < baseline.phase) return {TaskAnomaly::kSuspect, "behind its peers"};
  if (baseline.phase != v1::TaskState::RUNNING) return {};
  if (state.has_exit() && !state.exit().induced()) return {TaskAnomaly::kSuspect, "ended early"};
  if (state.phase() != v1::TaskState::RUNNING) return {};
  const double silence = SilentSeconds(job, task);
  if (silence > std::max(kLeastSuspectSilenceSeconds, kSuspectFactor * baseline.silence_s)) {
    return {TaskAnomaly::kSuspect,
            absl::StrCat("silent for ", HumanDuration(absl::Seconds(silence)))};
  }
  if (baseline.cpu_percent >= kBusyCpuPercent &&
      kSuspectFactor * state.cpu_percent() < baseline.cpu_percent) {
    return {TaskAnomaly::kSuspect, "idle"};
  }
  return {};
}

}  // namespace

bool IsOutOfTouch(const v1::JobStatus& job, const v1::TaskStatus& task) {
  if (task.lost() || task.state().phase() == v1::TaskState::ENDED) return false;
  const int host = task.host_index();
  const bool silent = host >= 0 && host < job.hosts_size() && job.hosts(host).lost_at() != 0;
  return silent || job.stored_at() != 0;
}

std::vector<TaskAnomaly> FindAnomalies(const v1::JobStatus& job) {
  std::vector<TaskAnomaly> anomalies;
  anomalies.reserve(job.tasks_size());
  // A list of very many suspects is cut short, and then marks no row.
  const TaskRanges awaited = ParseSelector(job.hang().suspects()).value_or(TaskRanges());
  for (int first = 0, end = 0; first < job.tasks_size(); first = end) {
    const std::string& role = job.tasks(first).task().role();
    while (end < job.tasks_size() && job.tasks(end).task().role() == role) ++end;
    const RoleBaseline baseline = FindBaseline(job, first, end);
    for (int i = first; i < end; ++i) {
      TaskAnomaly fault = FindFault(job, job.tasks(i));
      if (!awaited.empty() && Matches(awaited, job.tasks(i).task())) {
        fault = {TaskAnomaly::kAtFault, "the others wait for it"};
      }
      const bool comparable = fault.level == TaskAnomaly::kNone && !job.has_verdict();
      anomalies.push_back(comparable ? CompareWithPeers(job, job.tasks(i), baseline) : fault);
    }
  }
  return anomalies;
}

}  // namespace muster
