#include "service/core/verdict/verdict.h"

#include <algorithm>
#include <utility>

#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "proto/stacks.h"
#include "proto/tasks.h"
#include "service/core/verdict/lost_peer.h"

namespace muster {
namespace {

constexpr size_t kMostCulprits = 8;
constexpr int kMostNotes = 20;

// Returns the workers and services for which `predicate` holds.
template <typename Predicate>
TaskList MainTasksWhere(const Attempt& attempt, Predicate predicate) {
  TaskList tasks;
  for (const Task& task : attempt.tasks()) {
    if (!attempt.IsSidecar(task) && predicate(task)) tasks.push_back(&task);
  }
  return tasks;
}

std::string NameWithHost(const Attempt& attempt, const TaskList& tasks) {
  return tasks.size() == 1 ? attempt.Describe(*tasks[0]) : attempt.NameTasks(tasks);
}

void Blame(const Attempt& attempt, const TaskList& tasks, v1::Verdict& verdict) {
  for (size_t i = 0; i < std::min(tasks.size(), kMostCulprits); ++i) {
    *verdict.add_culprits() = attempt.StatusOf(*tasks[i]);
  }
}

v1::Verdict Failure(v1::Verdict::Cause cause, int exit_code, std::string summary) {
  v1::Verdict verdict;
  verdict.set_result(v1::Verdict::FAILED);
  verdict.set_cause(cause);
  // A shell would read 256 as success.
  verdict.set_exit_code(exit_code > 0 && exit_code < 256 ? exit_code : 1);
  verdict.set_summary(std::move(summary));
  return verdict;
}

std::string DescribeGoneHost(const Member& member) {
  if (member.record.leaving()) return absl::StrCat("the agent on ", member.name(), " has left");
  return absl::StrCat(member.record.registered_at() == 0 ? "cannot start on " : "lost host ",
                      member.name(), ": ", member.record.error());
}

std::string DescribeFinalizer(const Attempt& attempt, const Task& task) {
  return absl::StrCat("the finalizer of ", attempt.Describe(task), " ",
                      DescribeExit(task.state.finalizer()));
}

// Finds whom to blame when `victims` reported a lost peer, and nobody failed in any other way.
v1::Verdict FindMissingPeer(const Attempt& attempt, const TaskList& victims) {
  for (const Task* victim : victims) {
    if (RaisedFirst(victim->state.exit())) return TaskFailed(attempt, *victim);
  }
  const TaskList early = MainTasksWhere(attempt, [](const Task& task) { return task.succeeded(); });
  TaskList suspects = MainTasksWhere(
      attempt, [](const Task& task) { return task.state.has_exit() && !task.lost_peer; });
  if (!early.empty()) suspects = early;
  if (suspects.empty()) return TaskFailed(attempt, *victims[0]);
  // One that had begun to die of its own error comes before those that only waited.
  std::stable_partition(suspects.begin(), suspects.end(), [](const Task* task) {
    return absl::StrContains(task->state.exit().stderr_tail(), "Traceback");
  });
  v1::Verdict verdict = Failure(
      v1::Verdict::PEER_LEFT, victims[0]->state.exit().code(),
      early.empty() ? absl::StrCat(attempt.NameTasks(victims), " lost a peer, and only ",
                                   NameWithHost(attempt, suspects), " reported no such loss")
                    : absl::StrCat(NameWithHost(attempt, suspects), " exited with code 0 while ",
                                   attempt.NameTasks(victims), " still needed ",
                                   suspects.size() == 1 ? "it" : "them"));
  Blame(attempt, suspects, verdict);
  return verdict;
}

std::vector<std::string> NotesOn(const Attempt& attempt, const Task& task, bool culprit,
                                 v1::Verdict::Cause cause) {
  std::vector<std::string> notes;
  const v1::Exit& exit = task.state.exit();
  if (attempt.IsSidecar(task) && exit.code() != 0 && !exit.induced()) {
    notes.push_back(absl::StrCat("the sidecar ", attempt.Describe(task), " ", DescribeExit(exit)));
  }
  if (task.state.has_finalizer() && !(culprit && cause == v1::Verdict::FINALIZER_FAILED)) {
    notes.push_back(DescribeFinalizer(attempt, task));
  }
  for (const std::string& problem : task.state.problems()) {
    notes.push_back(absl::StrCat(attempt.Describe(task), ": ", problem));
  }
  return notes;
}

void AddNotes(const Attempt& attempt, const TaskList& culprits, v1::Verdict& verdict) {
  std::vector<std::string> notes;
  TaskList unseen;
  for (const Task& task : attempt.tasks()) {
    if (task.lost && task.state.phase() != v1::TaskState::ENDED) unseen.push_back(&task);
    if (!task.placed()) continue;
    const bool culprit = std::find(culprits.begin(), culprits.end(), &task) != culprits.end();
    for (std::string& note : NotesOn(attempt, task, culprit, verdict.cause())) {
      notes.push_back(std::move(note));
    }
  }
  if (!unseen.empty()) {
    verdict.add_notes(absl::StrCat("the end of ", NameWithHost(attempt, unseen),
                                   " was not seen, nor that of any finalizer there"));
  }
  for (size_t i = 0; i < notes.size(); ++i) {
    if (verdict.notes_size() == kMostNotes - 1 && i + 1 < notes.size()) {
      verdict.add_notes(AndMore(static_cast<int64_t>(notes.size() - i)));
      break;
    }
    verdict.add_notes(std::move(notes[i]));
  }
}

}  // namespace

std::string DescribeExit(const v1::Exit& exit) {
  std::string text = exit.step() == v1::Exit::INIT ? "failed in init: it " : "";
  const bool never_ran = exit.code() == kExitCannotRun || exit.code() == kExitNotFound;
  if (exit.signal() != 0) {
    absl::StrAppend(&text, "was killed by ", SignalName(exit.signal()));
  } else if (!exit.detail().empty() && (never_ran || exit.code() == kExitGaveUp)) {
    return absl::StrCat(never_ran ? "could not start: " : "failed: ", exit.detail());
  } else {
    absl::StrAppend(&text, "exited with code ", exit.code());
  }
  if (!exit.out_of_memory().empty()) absl::StrAppend(&text, ", out of memory");
  if (!exit.detail().empty()) absl::StrAppend(&text, " (", exit.detail(), ")");
  return text;
}

v1::Verdict BriefVerdict(const v1::Verdict& verdict) {
  v1::Verdict brief;
  brief.set_result(verdict.result());
  brief.set_cause(verdict.cause());
  brief.set_exit_code(verdict.exit_code());
  brief.set_summary(verdict.summary());
  return brief;
}

v1::Verdict Succeeded(std::string summary) {
  v1::Verdict verdict;
  verdict.set_result(v1::Verdict::SUCCEEDED);
  verdict.set_summary(std::move(summary));
  return verdict;
}

v1::Verdict GaveUp(v1::Verdict::Cause cause, std::string summary) {
  return Failure(cause, kExitGaveUp, std::move(summary));
}

v1::Verdict Stopped(int signal, absl::string_view reason) {
  v1::Verdict verdict = Failure(v1::Verdict::STOP_REQUESTED, kExitSignalBase + signal,
                                absl::StrCat("stopped ", reason));
  verdict.set_result(v1::Verdict::STOPPED);
  return verdict;
}

v1::Verdict Growing(int from_tasks, int to_tasks) {
  v1::Verdict verdict = Stopped(SIGTERM, "");
  verdict.set_cause(v1::Verdict::RESIZED);
  verdict.set_summary(absl::StrCat("growing from ", from_tasks, " to ", Plural(to_tasks, "task")));
  return verdict;
}

std::optional<v1::Verdict> BlameLostHosts(const Roster& roster) {
  constexpr size_t kNamed = 8;
  std::vector<const Member*> gone;
  for (const Member& member : roster.members()) {
    if (member.gone()) gone.push_back(&member);
  }
  if (gone.empty()) return std::nullopt;
  const bool never_came = gone[0]->record.registered_at() == 0;
  v1::Verdict verdict = GaveUp(never_came ? v1::Verdict::LAUNCH_FAILED : v1::Verdict::HOST_LOST,
                               DescribeGoneHost(*gone[0]));
  for (size_t i = 1; i < std::min(gone.size(), kNamed); ++i) {
    verdict.add_notes(DescribeGoneHost(*gone[i]));
  }
  if (gone.size() > kNamed) verdict.add_notes(AndMore(static_cast<int64_t>(gone.size() - kNamed)));
  return verdict;
}

v1::Verdict TaskFailed(const Attempt& attempt, const Task& task) {
  v1::Verdict verdict =
      Failure(v1::Verdict::TASK_FAILED, task.state.exit().code(),
              absl::StrCat(attempt.Describe(task), " ", DescribeExit(task.state.exit())));
  Blame(attempt, {&task}, verdict);
  return verdict;
}

v1::Verdict HostLost(const Attempt& attempt, const Member& member) {
  TaskList tasks;
  for (const Task* task : attempt.TasksOn(member)) {
    if (!task->closed()) tasks.push_back(task);
  }
  v1::Verdict verdict = GaveUp(v1::Verdict::HOST_LOST,
                               absl::StrCat("lost host ", member.name(), " with ",
                                            attempt.NameTasks(tasks), ": ", member.record.error()));
  Blame(attempt, tasks, verdict);
  return verdict;
}

v1::Verdict Stalled(const Attempt& attempt, absl::Duration silence) {
  TaskList tasks = MainTasksWhere(attempt, [](const Task& task) { return !task.exited(); });
  std::stable_sort(tasks.begin(), tasks.end(),
                   [](const Task* a, const Task* b) { return a->last_output < b->last_output; });
  std::erase_if(tasks, [first = tasks[0]->last_output](const Task* task) {
    return task->last_output != first;
  });
  const bool never = tasks[0]->last_output == absl::InfinitePast();
  v1::Verdict verdict = GaveUp(v1::Verdict::STALLED,
                               absl::StrCat("no task has printed for ", HumanDuration(silence),
                                            " (--stall-timeout); ", NameWithHost(attempt, tasks),
                                            never ? " printed nothing" : " fell silent first"));
  Blame(attempt, tasks, verdict);
  return verdict;
}

v1::Verdict Hung(const Attempt& attempt, std::string summary,
                 const std::vector<v1::TaskId>& suspects, v1::Stacks stacks) {
  v1::Verdict verdict = GaveUp(v1::Verdict::HUNG, std::move(summary));
  TaskList tasks;
  tasks.reserve(suspects.size());
  // The prober has made sure that stacks name only the attempt's tasks.
  for (const v1::TaskId& suspect : suspects) tasks.push_back(attempt.Find(suspect));
  Blame(attempt, tasks, verdict);
  *verdict.mutable_stacks() = AbridgeStacks(std::move(stacks));
  return verdict;
}

v1::Verdict Judge(const Attempt& attempt, const TaskList& secondary) {
  if (attempt.counts().unsucceeded == 0) return Succeeded("succeeded");
  TaskList victims = secondary;
  std::erase_if(victims,
                [](const Task* task) { return !task->lost_peer || task->state.exit().induced(); });
  // A task that its agent stopped unasked is the peer that the others lost.
  if (!victims.empty() && victims.size() == secondary.size()) {
    return FindMissingPeer(attempt, victims);
  }
  return GaveUp(v1::Verdict::SERVER_LOST,
                "the tasks were stopped while the server was out of reach");
}

void CompleteVerdict(const Attempt& attempt, v1::Verdict& verdict) {
  if (verdict.result() == v1::Verdict::SUCCEEDED) {
    const TaskList failed =
        MainTasksWhere(attempt, [](const Task& task) { return task.state.has_finalizer(); });
    if (!failed.empty()) {
      verdict = Failure(v1::Verdict::FINALIZER_FAILED, failed[0]->state.finalizer().code(),
                        DescribeFinalizer(attempt, *failed[0]));
      Blame(attempt, {failed[0]}, verdict);
    }
  }
  TaskList culprits;
  for (v1::TaskStatus& culprit : *verdict.mutable_culprits()) {
    const Task* task = attempt.Find(culprit.task());
    if (task == nullptr) continue;
    culprits.push_back(task);
    // After a restart of the server, the stored culprit may know more.
    if (task->state.phase() >= culprit.state().phase()) culprit = attempt.StatusOf(*task);
  }
  if (verdict.result() == v1::Verdict::FAILED && verdict.cause() != v1::Verdict::FINALIZER_FAILED) {
    const TaskList fallen = MainTasksWhere(attempt, [&](const Task& task) {
      return !task.succeeded() && !(task.lost && verdict.cause() == v1::Verdict::HOST_LOST) &&
             std::find(culprits.begin(), culprits.end(), &task) == culprits.end();
    });
    verdict.set_fallen(attempt.NameTasks(fallen));
    verdict.set_fallen_count(static_cast<int>(fallen.size()));
  }
  AddNotes(attempt, culprits, verdict);
}

}  // namespace muster
