#include "tools/cli/dashboard/task_view.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/report/status.h"
#include "client/report/table.h"
#include "client/report/task_table.h"
#include "client/report/verdict.h"
#include "proto/tasks.h"

namespace muster {
namespace {

std::string Percent(float value) { return absl::StrCat(std::lround(value), "%"); }

void AddUsageFacts(Facts& facts, const v1::TaskState& state) {
  if (state.memory() == 0) return;
  AddFact(facts, "CPU", Percent(state.cpu_percent()));
  AddFact(facts, "Memory", HumanBytes(state.memory()));
  if (!state.has_gpu_use()) return;
  AddFact(facts, "GPU", Percent(state.gpu_use().percent()));
  AddFact(facts, "GPU memory", HumanBytes(state.gpu_use().memory()));
}

}  // namespace

void AddFact(Facts& facts, absl::string_view label, absl::string_view text) {
  if (text.empty()) return;
  dashboard::Fact& fact = *facts.Add();
  fact.set_label(OneLine(label));
  fact.set_text(OneLine(text));
}

absl::StatusOr<int> FindTaskPlace(const v1::JobStatus& job, const std::string& name) {
  ASSIGN_OR_RETURN(const v1::TaskId wanted, ParseTask(name));
  for (int place = 0; place < job.tasks_size(); ++place) {
    const v1::TaskId& id = job.tasks(place).task();
    if (id.index() == wanted.index() && id.role() == wanted.role()) return place;
  }
  return absl::NotFoundError(job.tasks().empty()
                                 ? absl::StrCat("the tasks of ", JobTitle(job), " are not placed")
                                 : absl::StrCat(JobTitle(job), " has no task ", TaskName(wanted)));
}

dashboard::Look LookOfTask(const v1::JobStatus& job, int place, const TaskAnomaly& anomaly) {
  if (anomaly.level == TaskAnomaly::kAtFault) return dashboard::AT_FAULT;
  if (anomaly.level == TaskAnomaly::kFailed) return dashboard::FAILED;
  if (anomaly.level == TaskAnomaly::kSuspect) return dashboard::ODD;
  const v1::TaskState& state = job.tasks(place).state();
  if (state.phase() < v1::TaskState::RUNNING) return dashboard::PENDING;
  if (state.phase() == v1::TaskState::RUNNING) {
    return job.has_hang() && state.no_progress() ? dashboard::WAITING : dashboard::RUNNING;
  }
  return state.has_exit() && !state.exit().induced() ? dashboard::SUCCEEDED : dashboard::STOPPED;
}

dashboard::TaskSummary SummarizeTask(const v1::JobStatus& job, int place,
                                     const TaskAnomaly& anomaly) {
  const v1::TaskStatus& task = job.tasks(place);
  dashboard::TaskSummary summary;
  summary.set_task(TaskName(task.task()));
  summary.set_host(OneLine(task.host()));
  summary.set_state(TaskStateName(job, task));
  summary.set_look(LookOfTask(job, place, anomaly));
  summary.set_why(OneLine(anomaly.why));
  return summary;
}

dashboard::TaskView MakeTaskView(const v1::JobStatus& job, int place, const TaskAnomaly& anomaly) {
  const v1::TaskStatus& task = job.tasks(place);
  const v1::TaskState& state = task.state();
  dashboard::TaskView view;
  *view.mutable_summary() = SummarizeTask(job, place, anomaly);
  Facts& facts = *view.mutable_facts();
  AddFact(facts, "Host", task.host());
  AddFact(facts, "Address", task.address());
  if (task.has_rank()) AddFact(facts, "Rank", absl::StrCat(task.rank()));
  if (state.pid() != 0) AddFact(facts, "Pid", absl::StrCat(state.pid()));
  AddFact(facts, "Devices", absl::StrJoin(task.devices(), ","));
  AddFact(facts, "CPUs", FormatIndices({task.cpus().begin(), task.cpus().end()}));
  if (state.running_s() > 0 && state.exited_s() > 0) {
    AddFact(facts, "Ran for", FormatElapsed(state.running_s(), state.exited_s()));
  }
  if (!job.has_verdict() && task.last_output_at() > 0) {
    AddFact(facts, "Last output", FormatElapsed(task.last_output_at(), job.now_at()) + " ago");
  }
  if (!job.has_verdict() && !state.has_exit() && !task.lost()) AddUsageFacts(facts, state);
  AddFact(facts, "Exit", state.exit().detail());
  AddFact(facts, "Out of memory", state.exit().out_of_memory());
  if (state.has_finalizer()) {
    AddFact(facts, "Finalizer",
            absl::StrCat("exit ", state.finalizer().code(), " ", state.finalizer().detail()));
  }
  for (const std::string& problem : state.problems()) AddFact(facts, "Problem", problem);
  view.set_error(FormatTaskError(task));
  return view;
}

}  // namespace muster
