#include "client/report/task_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/median.h"
#include "client/report/table.h"
#include "client/report/task_anomaly.h"
#include "proto/exits.h"

namespace muster {
namespace {

// Indices into JobStatus.tasks, of tasks of one role and state.
using TaskGroup = std::vector<int>;

std::string ExitName(const v1::Exit& exit) {
  if (exit.induced()) {
    const std::string unclean = DescribeUncleanStop(exit);
    return unclean.empty() ? "stopped" : unclean;
  }
  const std::string step = exit.step() == v1::Exit::INIT ? "init " : "";
  if (exit.signal() != 0) return step + SignalName(exit.signal());
  return absl::StrCat(step, "exit ", exit.code());
}

// A row's figures are the medians of its tasks'.
std::vector<Cell> UsageCells(const v1::JobStatus& job, const TaskGroup& group) {
  std::vector<double> outputs;
  std::vector<float> loads;
  std::vector<int64_t> memories;
  for (const int i : group) {
    const v1::TaskStatus& task = job.tasks(i);
    if (task.last_output_at() > 0) outputs.push_back(job.now_at() - task.last_output_at());
    if (task.state().has_exit() || task.state().memory() == 0 || task.lost() ||
        IsOutOfTouch(job, task))
      continue;
    loads.push_back(task.state().cpu_percent());
    memories.push_back(task.state().memory());
  }
  std::vector<Cell> cells = {"", "", ""};
  if (job.has_verdict()) return cells;
  if (!outputs.empty()) {
    cells[0].text = HumanDuration(absl::Seconds(std::floor(Median(outputs)))) + " ago";
  }
  if (!loads.empty()) {
    cells[1].text = absl::StrCat(std::lround(Median(loads)), "%");
    cells[2].text = HumanBytes(Median(memories));
  }
  return cells;
}

std::vector<Cell> TaskRow(const v1::JobStatus& job, const TaskGroup& group,
                          const TaskAnomaly& anomaly) {
  const v1::TaskStatus& first = job.tasks(group[0]);
  const Tone tone = anomaly.level == TaskAnomaly::kNone      ? Tone::kPlain
                    : anomaly.level == TaskAnomaly::kSuspect ? Tone::kWarning
                                                             : Tone::kBad;
  std::vector<Cell> row = {{TaskName(first.task()), tone},
                           first.host(),
                           first.address(),
                           first.state().pid() == 0 ? "" : absl::StrCat(first.state().pid()),
                           {TaskStateName(job, first), tone}};
  if (group.size() > 1) {
    std::set<int> hosts;
    for (const int i : group) hosts.insert(job.tasks(i).host_index());
    row[0].text = absl::StrCat(group.size(), " x ", first.task().role());
    if (hosts.size() > 1) row[1].text = Plural(std::ssize(hosts), "host");
    row[2].text = row[3].text = "";
  }
  for (Cell& cell : UsageCells(job, group)) row.push_back(std::move(cell));
  row.emplace_back(group.size() > 1 && anomaly.level == TaskAnomaly::kSuspect ? "unlike their peers"
                                                                              : anomaly.why,
                   tone);
  return row;
}

// Returns the groups in order of first appearance.
std::vector<TaskGroup> GroupByRoleAndState(const v1::JobStatus& job,
                                           const std::vector<TaskAnomaly>& anomalies,
                                           absl::Span<const int> tasks) {
  std::vector<TaskGroup> groups;
  std::map<std::tuple<std::string, std::string, TaskAnomaly::Level>, size_t> places;
  for (const int i : tasks) {
    const auto [place, added] = places.try_emplace(
        {job.tasks(i).task().role(), TaskStateName(job, job.tasks(i)), anomalies[i].level},
        groups.size());
    if (added) groups.emplace_back();
    groups[place->second].push_back(i);
  }
  return groups;
}

std::vector<TaskGroup> ChooseRows(const v1::JobStatus& job,
                                  const std::vector<TaskAnomaly>& anomalies, std::vector<int> tasks,
                                  int most_rows) {
  ptrdiff_t alone = std::ssize(tasks);
  if (alone > most_rows) {
    std::stable_sort(tasks.begin(), tasks.end(),
                     [&](int a, int b) { return anomalies[a].level < anomalies[b].level; });
    const ptrdiff_t anomalous = std::count_if(tasks.begin(), tasks.end(), [&](int i) {
      return anomalies[i].level != TaskAnomaly::kNone;
    });
    const ptrdiff_t room = most_rows - std::ssize(GroupByRoleAndState(job, anomalies, tasks));
    alone = std::min(anomalous, std::max<ptrdiff_t>(room, 1));
  }
  std::vector<TaskGroup> rows;
  for (ptrdiff_t i = 0; i < alone; ++i) rows.push_back({tasks[i]});
  for (TaskGroup& group :
       GroupByRoleAndState(job, anomalies, absl::MakeConstSpan(tasks).subspan(alone))) {
    rows.push_back(std::move(group));
  }
  return rows;
}

}  // namespace

std::string TaskStateName(const v1::TaskStatus& task) {
  const v1::TaskState& state = task.state();
  if (task.lost()) return "lost";
  switch (state.phase()) {
    case v1::TaskState::INITIALIZING:
      return "init";
    case v1::TaskState::READY:
      return "ready";
    case v1::TaskState::RUNNING:
      return "running";
    case v1::TaskState::FINALIZING:
      return state.has_exit() ? ExitName(state.exit()) + " (finalizing)" : "finalizing";
    case v1::TaskState::ENDED:
      return state.has_exit() ? ExitName(state.exit()) : "not run";
    default:
      return "pending";
  }
}

std::string TaskStateName(const v1::JobStatus& job, const v1::TaskStatus& task) {
  return IsOutOfTouch(job, task) ? "unknown" : TaskStateName(task);
}

std::string StateAfterCount(const std::string& state) {
  const bool is_exit = absl::ascii_isupper(state[0]) || absl::StrContains(state, "exit ");
  return is_exit ? "with " + state : state;
}

std::string FormatTaskTable(const v1::JobStatus& job, const TaskRanges& selector, int most_rows,
                            const Style& style) {
  std::vector<int> tasks;
  for (int i = 0; i < job.tasks_size(); ++i) {
    if (Matches(selector, job.tasks(i).task())) tasks.push_back(i);
  }
  const std::vector<TaskAnomaly> anomalies = FindAnomalies(job);
  const std::vector<TaskGroup> rows = ChooseRows(job, anomalies, tasks, most_rows);
  Table table({"TASK", "HOST", "ADDRESS", "PID", "STATE", "OUTPUT", "CPU", "MEMORY", "NOTE"});
  for (const TaskGroup& row : rows) table.Add(TaskRow(job, row, anomalies[row[0]]));
  if (most_rows != kEveryRow) table.FitTerminal({"ADDRESS", "PID", "MEMORY", "CPU", "OUTPUT"});
  if (rows.size() == tasks.size()) return table.Format(style);
  const std::string hint = absl::StrCat(job.has_verdict() ? "" : "Grouped rows show medians. ",
                                        "--all or --task lists each task.");
  return absl::StrCat(table.Format(style), style.Paint(Tone::kFaint, hint), "\n");
}

}  // namespace muster
