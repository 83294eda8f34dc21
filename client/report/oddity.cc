#include "client/report/oddity.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "client/report/median.h"
#include "proto/tasks.h"

namespace muster {
namespace {

constexpr double kLeastOddSilenceSeconds = 3;
constexpr double kOddFactor = 5;
constexpr double kBusyCpuPercent = 50;

// What is usual in one role.
struct Norm {
  v1::TaskState::Phase phase;
  // Medians over its running tasks.
  double silence_s;
  double cpu_percent;
};

double SilentSeconds(const v1::JobStatus& job, const v1::TaskStatus& task) {
  return job.now_at() - std::max(task.last_output_at(), job.placed_at() + task.state().running_s());
}

Norm FindNorm(const v1::JobStatus& job, int first, int end) {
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

// Its command or init failed, and not because it was stopped.
bool FailedByItself(const v1::TaskState& state) {
  return state.exit().code() != 0 && !state.exit().induced();
}

Oddity FindFault(const v1::JobStatus& job, const v1::TaskStatus& task) {
  for (const v1::TaskStatus& culprit : job.verdict().culprits()) {
    if (TaskName(culprit.task()) == TaskName(task.task())) return {Oddity::kAtFault, "at fault"};
  }
  const v1::TaskState& state = task.state();
  if (task.lost()) return {Oddity::kFailed, "its host is lost"};
  if (state.has_finalizer()) return {Oddity::kFailed, "its finalizer failed"};
  if (!state.problems().empty()) return {Oddity::kFailed, state.problems(0)};
  if (FailedByItself(state)) return {Oddity::kFailed, state.exit().detail()};
  return {};
}

Oddity Compare(const v1::JobStatus& job, const v1::TaskStatus& task, const Norm& norm) {
  const v1::TaskState& state = task.state();
  if (task.host().empty()) return {Oddity::kSuspect, "no host has room for it"};
  if (state.phase() < norm.phase) return {Oddity::kSuspect, "behind its peers"};
  if (norm.phase != v1::TaskState::RUNNING) return {};
  if (state.has_exit() && !state.exit().induced()) return {Oddity::kSuspect, "ended early"};
  if (state.phase() != v1::TaskState::RUNNING) return {};
  const double silence = SilentSeconds(job, task);
  if (silence > std::max(kLeastOddSilenceSeconds, kOddFactor * norm.silence_s)) {
    return {Oddity::kSuspect, absl::StrCat("silent for ", HumanDuration(absl::Seconds(silence)))};
  }
  if (norm.cpu_percent >= kBusyCpuPercent && kOddFactor * state.cpu_percent() < norm.cpu_percent) {
    return {Oddity::kSuspect, "idle"};
  }
  return {};
}

}  // namespace

std::vector<Oddity> FindOddities(const v1::JobStatus& job) {
  std::vector<Oddity> oddities;
  oddities.reserve(job.tasks_size());
  for (int first = 0, end = 0; first < job.tasks_size(); first = end) {
    const std::string& role = job.tasks(first).task().role();
    while (end < job.tasks_size() && job.tasks(end).task().role() == role) ++end;
    const Norm norm = FindNorm(job, first, end);
    for (int i = first; i < end; ++i) {
      const Oddity fault = FindFault(job, job.tasks(i));
      const bool comparable = fault.level == Oddity::kNone && !job.has_verdict();
      oddities.push_back(comparable ? Compare(job, job.tasks(i), norm) : fault);
    }
  }
  return oddities;
}

}  // namespace muster
