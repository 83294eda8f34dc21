#include "service/core/verdict/verdict.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors/first_error.h"
#include "proto/errors/local_errors.h"
#include "proto/exits.h"
#include "proto/limits.h"
#include "proto/stacks.h"
#include "proto/tasks.h"

namespace muster {
namespace {

constexpr int kMostNotes = 20;

std::string DescribeGoneHost(const Member& member) {
  if (member.unfit() && !member.lost()) return DescribeFault(member);
  if (member.record.leaving()) return absl::StrCat("the agent on ", member.name(), " has left");
  return absl::StrCat(member.record.registered_at() == 0 ? "cannot start on " : "lost host ",
                      member.name(), ": ", member.record.error());
}

// Whether Muster could not start the command. An init's shell gives the same codes for any
// program that it cannot run, so those count as its own.
bool NeverRan(const v1::Exit& exit) {
  return exit.step() != v1::Exit::INIT && !exit.detail().empty() &&
         (exit.code() == kExitCannotRun || exit.code() == kExitNotFound);
}

// Whether a task that has failed lived on after its uncaught exception.
bool Lingered(const Task& task) { return !task.state.has_exit() || task.state.exit().induced(); }

std::string DescribeFinalizer(const Attempt& attempt, const Task& task) {
  return absl::StrCat("the finalizer of ", attempt.Describe(task), " ",
                      DescribeExit(task.state.finalizer()));
}

std::string EvidenceOfOwnFailure(const Attempt& attempt, const Task& task) {
  const v1::TaskError& error = task.error();
  if (task.state.exit().step() == v1::Exit::INIT) return "its init failed";
  if (NeverRan(task.state.exit())) return "its command never started";
  if (!error.message().empty() && !error.caught()) {
    const bool of_peer = ConcernsPeer(error) && error.kind() != v1::TaskError::AFTER_PEER_ERROR;
    if (!of_peer) return "its own error, " + error.message();
  }
  if (!ConcernsPeer(error)) return "it ended by itself, and reported no trouble with a peer";
  if (attempt.size() == 1) return "it is the job's only task";
  return "it reported trouble with a peer, but that does not explain how it ended";
}

// Returns the number of hosts with tasks that reach the server over the network, if they are
// several and have all fallen silent along with `lost`. Otherwise it returns 0.
int CountSilentTogether(const Attempt& attempt, const Roster& roster, const Member& lost,
                        absl::Time now) {
  int silent = 0;
  for (const Member& member : roster.members()) {
    const TaskList& tasks = attempt.TasksOn(member);
    if (tasks.empty() || !member.record.managed()) continue;
    // A host that went earlier, without harm to the job, has no part in this silence.
    if (member.gone() && std::ranges::all_of(tasks, &Task::closed)) continue;
    if (member.record.dead()) return 0;
    if (&member == &lost || now - member.last_heard > 3 * roster.HeartbeatInterval(member)) {
      ++silent;
    } else if (member.offer().host() != member.offer().server_host()) {
      return 0;
    }
  }
  return silent > 1 ? silent : 0;
}

// A stop that did not go cleanly may have cost a checkpoint.
void NoteUncleanStops(const Attempt& attempt, v1::Verdict& verdict) {
  std::map<std::string, TaskList> by_ending;
  for (const Task& task : attempt.tasks()) {
    const std::string ending = DescribeUncleanStop(task.state.exit());
    if (!ending.empty()) by_ending[ending].push_back(&task);
  }
  for (const auto& [ending, tasks] : by_ending) {
    if (verdict.notes_size() >= kMostNotes / 2) break;
    verdict.add_notes(absl::StrCat(attempt.NameWithHost(tasks), ": ", ending));
  }
}

std::vector<std::string> NotesOn(const Attempt& attempt, const Task& task, bool culprit,
                                 v1::Verdict::Cause cause) {
  std::vector<std::string> notes;
  const v1::Exit& exit = task.state.exit();
  if (attempt.IsSidecar(task) && exit.code() != 0 && !exit.induced()) {
    notes.push_back(absl::StrCat("the sidecar ", attempt.Describe(task), " ", DescribeExit(exit)));
  }
  if (culprit && SaysInputIsMissing(task.error().excerpt()) && &task != attempt.StdinTask()) {
    const std::string name = TaskName(attempt.IdOf(task));
    notes.push_back(absl::StrCat(
        name, " asked for input, and has no stdin; to give it yours, run with --stdin ", name));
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
    verdict.add_notes(absl::StrCat("Muster could not confirm that ", attempt.NameWithHost(unseen),
                                   " ended, or that a finalizer (if the job has one) ran"));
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

v1::Verdict Failure(v1::Verdict::Cause cause, int exit_code, std::string summary) {
  v1::Verdict verdict;
  verdict.set_result(v1::Verdict::FAILED);
  verdict.set_cause(cause);
  // A shell would read 256 as success.
  verdict.set_exit_code(exit_code > 0 && exit_code < 256 ? exit_code : 1);
  verdict.set_summary(std::move(summary));
  return verdict;
}

void Blame(const Attempt& attempt, const TaskList& tasks, const std::string& evidence,
           v1::Verdict& verdict) {
  for (const Task* task : tasks) {
    if (verdict.culprits_size() == kMostNamedInVerdict) break;
    v1::TaskStatus& culprit = *verdict.add_culprits() = attempt.StatusOf(*task);
    culprit.set_evidence(evidence);
  }
}

std::string DescribeExit(const v1::Exit& exit) {
  std::string text = exit.step() == v1::Exit::INIT ? "failed in init: it " : "";
  const bool never_ran = NeverRan(exit);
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

std::string DescribeFault(const Member& member) {
  return absl::StrCat("on ", member.name(), ", ", member.fault());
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
    if ((member.gone() || member.unfit()) && !member.record.replaced()) gone.push_back(&member);
  }
  if (gone.empty()) return std::nullopt;
  const bool never_came = gone[0]->record.registered_at() == 0;
  v1::Verdict verdict = GaveUp(never_came ? v1::Verdict::LAUNCH_FAILED : v1::Verdict::HOST_LOST,
                               DescribeGoneHost(*gone[0]));
  if (gone[0]->unfit() && !gone[0]->lost()) verdict.set_cause(v1::Verdict::HOST_SICK);
  for (size_t i = 1; i < std::min(gone.size(), kNamed); ++i) {
    verdict.add_notes(DescribeGoneHost(*gone[i]));
  }
  if (gone.size() > kNamed) verdict.add_notes(AndMore(static_cast<int64_t>(gone.size() - kNamed)));
  return verdict;
}

// Python exits with 1 after an uncaught exception.
int OwnExitCode(const Task& task) { return Lingered(task) ? 1 : task.state.exit().code(); }

v1::Verdict TaskFailed(const Attempt& attempt, const Task& task) {
  v1::Verdict verdict =
      Failure(v1::Verdict::TASK_FAILED, OwnExitCode(task),
              absl::StrCat(attempt.Describe(task), " ",
                           Lingered(task) ? "raised an uncaught exception, and did not exit"
                                          : DescribeExit(task.state.exit())));
  Blame(attempt, {&task}, EvidenceOfOwnFailure(attempt, task), verdict);
  return verdict;
}

v1::Verdict HostLost(const Attempt& attempt, const Roster& roster, const Member& member,
                     absl::Time now) {
  if (const int silent = CountSilentTogether(attempt, roster, member, now); silent > 0) {
    return GaveUp(v1::Verdict::HOST_LOST,
                  absl::StrCat("all ", silent,
                               " hosts went silent together, so look at the network and at the "
                               "server's own host first (",
                               member.name(), ": ", member.record.error(), ")"));
  }
  TaskList tasks;
  for (const Task* task : attempt.TasksOn(member)) {
    if (!task->closed()) tasks.push_back(task);
  }
  v1::Verdict verdict = GaveUp(v1::Verdict::HOST_LOST,
                               absl::StrCat("lost host ", member.name(), " with ",
                                            attempt.NameTasks(tasks), ": ", member.record.error()));
  Blame(attempt, tasks, "its host was lost while it ran", verdict);
  return verdict;
}

v1::Verdict Hung(const Attempt& attempt, std::string summary,
                 const std::vector<v1::TaskId>& suspects, v1::Stacks stacks) {
  v1::Verdict verdict = GaveUp(v1::Verdict::HUNG, std::move(summary));
  TaskList tasks;
  tasks.reserve(suspects.size());
  // The prober has made sure that stacks name only the attempt's tasks.
  for (const v1::TaskId& suspect : suspects) tasks.push_back(attempt.Find(suspect));
  Blame(attempt, tasks, "the stacks show the others waiting for it", verdict);
  *verdict.mutable_stacks() = AbridgeStacks(std::move(stacks));
  return verdict;
}

void CompleteVerdict(const Attempt& attempt, v1::Verdict& verdict) {
  if (verdict.result() == v1::Verdict::SUCCEEDED) {
    const TaskList failed =
        attempt.MainTasksWhere([](const Task& task) { return task.state.has_finalizer(); });
    if (!failed.empty()) {
      verdict = Failure(v1::Verdict::FINALIZER_FAILED, failed[0]->state.finalizer().code(),
                        DescribeFinalizer(attempt, *failed[0]));
      Blame(attempt, {failed[0]}, "every command succeeded, and then its finalizer failed",
            verdict);
    }
  }
  TaskList culprits;
  for (v1::TaskStatus& culprit : *verdict.mutable_culprits()) {
    const Task* task = attempt.Find(culprit.task());
    if (task == nullptr) continue;
    culprits.push_back(task);
    // After a restart of the server, the stored culprit may know more.
    if (task->state.phase() < culprit.state().phase()) continue;
    v1::TaskStatus latest = attempt.StatusOf(*task);
    latest.set_evidence(culprit.evidence());
    culprit = std::move(latest);
  }
  if (verdict.result() == v1::Verdict::FAILED && verdict.cause() != v1::Verdict::FINALIZER_FAILED) {
    const TaskList fallen = attempt.MainTasksWhere([&](const Task& task) {
      return !task.succeeded() && !(task.lost && verdict.cause() == v1::Verdict::HOST_LOST) &&
             std::find(culprits.begin(), culprits.end(), &task) == culprits.end();
    });
    verdict.set_fallen(attempt.NameTasks(fallen));
    verdict.set_fallen_count(static_cast<int>(fallen.size()));
  }
  if (verdict.result() == v1::Verdict::STOPPED) NoteUncleanStops(attempt, verdict);
  AddNotes(attempt, culprits, verdict);
}

}  // namespace muster
