#include "service/core/verdict/judge.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/units.h"
#include "proto/errors/first_error.h"
#include "proto/stacks.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

// A task must be seen outside any wait this many times before that counts against it.
constexpr int kFewestSightings = 2;

// Some tasks, with the reason to blame them.
struct Finding {
  TaskList tasks;
  // The verdict's sentence, and the line under `at fault:`.
  std::string summary;
  std::string evidence;
  // If the others were seen to wait for these tasks, it points to the stacks that show it.
  const v1::Stacks* stacks = nullptr;
};

std::string DescribePeerError(v1::TaskError::Kind kind) {
  if (kind == v1::TaskError::LOST_PEER) return "lost a peer";
  if (kind == v1::TaskError::PEER_TIMEOUT) return "timed out waiting for a peer";
  if (kind == v1::TaskError::AFTER_PEER_ERROR) return "failed soon after trouble with a peer";
  return "could not communicate with a peer";
}

// Marks the groups of the tasks, and moves them to the front.
void MarkAwaited(const Attempt& attempt, const TaskList& tasks, v1::Stacks& stacks) {
  std::set<std::string> names;
  for (const Task* task : tasks) names.insert(TaskName(attempt.IdOf(*task)));
  auto& groups = *stacks.mutable_groups();
  for (v1::StackGroup& group : groups) {
    group.set_suspect(!group.in_peer_wait() && group.activity() != v1::StackGroup::WAITING &&
                      std::ranges::all_of(group.members(), [&](const v1::MainProcess& member) {
                        return names.contains(member.task());
                      }));
  }
  std::stable_partition(groups.pointer_begin(), groups.pointer_end(),
                        [](const v1::StackGroup* group) { return group->suspect(); });
}

class Trial {
 public:
  Trial(const Attempt& attempt, const Evidence& evidence)
      : attempt_(attempt),
        evidence_(evidence),
        complainants_(Where([](const Task& task) { return ConcernsPeer(task.error()); })),
        timed_out_(Where(
            [](const Task& task) { return task.error().kind() == v1::TaskError::PEER_TIMEOUT; })) {}

  bool NeedsMoreTime() const {
    if (evidence_.stall) return false;
    if (!timed_out_.empty()) {
      if (!Seen(Sighting::kStopped).empty()) return false;
      // Of several, all but one may only be waiting unseen, until their own time-outs.
      const size_t absent = Absent().size();
      if (absent > 0) return absent > 1;
      if (!Seen(Sighting::kMayWait).empty()) return true;
    }
    return !Seen(Sighting::kEnding).empty();
  }

  v1::Verdict Decide() const {
    for (const Task* task : Seen(Sighting::kEnding)) {
      const v1::TaskError& error = task->error();
      if (error.kind() == v1::TaskError::OWN && !error.caught()) return TaskFailed(attempt_, *task);
    }
    for (const auto find : {&Trial::FindHostFault, &Trial::FindNamed, &Trial::FindAbsent,
                            &Trial::FindEarlyExit, &Trial::FindEarlierHang}) {
      const Finding finding = (this->*find)();
      if (IsFew(finding.tasks)) return Convict(finding);
    }
    const Task* own_error = FindFirstWithOwnError();
    return own_error != nullptr ? TaskFailed(attempt_, *own_error) : CannotTell();
  }

 private:
  template <typename Predicate>
  TaskList Where(Predicate predicate) const {
    return attempt_.MainTasksWhere(predicate);
  }
  const Sighting& SightingOf(const Task& task) const { return evidence_.sightings.Of(task); }
  // If most tasks seem guilty, the few others are as likely to be.
  bool IsFew(const TaskList& tasks) const {
    return tasks.size() == 1 || (!tasks.empty() && 2 * std::ssize(tasks) <= attempt_.size());
  }
  // Whether the task ran until Muster stopped it, or still does, and has not complained of a peer.
  static bool Survived(const Task& task) {
    return (!task.state.has_exit() || task.state.exit().induced()) && !ConcernsPeer(task.error());
  }
  // A service without a rank stands still whenever nobody asks it anything, so it is left out.
  TaskList Seen(Sighting::Conduct conduct) const {
    return Where([&](const Task& task) {
      const Sighting& sighting = SightingOf(task);
      const bool counts =
          conduct == Sighting::kEnding || (task.rank >= 0 && sighting.looks >= kFewestSightings);
      return Survived(task) && sighting.conduct == conduct && counts;
    });
  }
  // Returns the tasks that plainly did not wait. Beside a stuck task, one that runs is only late.
  TaskList Absent() const {
    TaskList stuck = Seen(Sighting::kStuck);
    return stuck.empty() ? Seen(Sighting::kRunning) : stuck;
  }
  TaskList ExitedEarly() const {
    return Where([](const Task& task) { return task.succeeded() && !ConcernsPeer(task.error()); });
  }
  // Returns the tasks that were seen to wait, or that may have, except for `awaited`.
  TaskList Waiters(const TaskList& awaited) const {
    const std::set<const Task*> excluded(awaited.begin(), awaited.end());
    return Where([&](const Task& task) {
      const Sighting::Conduct conduct = SightingOf(task).conduct;
      return (conduct == Sighting::kWaiting || conduct == Sighting::kMayWait) &&
             !excluded.contains(&task);
    });
  }
  static const char* Them(const TaskList& tasks) { return tasks.size() == 1 ? "it" : "them"; }

  Finding FindHostFault() const {
    const TaskList tasks =
        Where([](const Task& task) { return !task.error().host_fault().empty(); });
    if (tasks.empty()) return {};
    return {tasks,
            absl::StrCat(attempt_.NameWithHost(tasks), " reported a fault of the host's network"),
            "it printed: " + tasks[0]->error().host_fault()};
  }

  Finding FindNamed() const {
    std::set<int> ranks;
    TaskList naming;
    for (const Task* task : complainants_) {
      ranks.insert(task->error().named_ranks().begin(), task->error().named_ranks().end());
      if (!task->error().named_ranks().empty()) naming.push_back(task);
    }
    // A rank may be one within a subgroup, so what is known of the task must bear the name out.
    const TaskList tasks = Where([&](const Task& task) {
      const auto& own = task.error().named_ranks();
      const bool complains = ConcernsPeer(task.error()) && std::ranges::count(own, task.rank) == 0;
      return task.rank >= 0 && ranks.contains(task.rank) && !complains &&
             SightingOf(task).conduct != Sighting::kWaiting;
    });
    if (tasks.empty()) return {};
    return {tasks, absl::StrCat(attempt_.NameWithHost(tasks), " went missing from the group"),
            absl::StrCat("the error of ", attempt_.NameTasks(naming), " names its rank")};
  }

  Finding FindAbsent() const {
    if (timed_out_.empty() && !evidence_.stall) return {};
    const bool final = evidence_.stall || evidence_.watched_to_the_limit;
    TaskList tasks = Seen(Sighting::kStopped);
    if (tasks.empty()) tasks = Absent();
    if (tasks.empty() && final) {
      // A task that began to handle an exception only after the time-out may be just a victim.
      tasks = Seen(Sighting::kEnding);
      std::erase_if(tasks, [&](const Task* task) {
        return !evidence_.stall && SightingOf(*task).still <= evidence_.watched_for;
      });
      if (tasks.empty()) tasks = Seen(Sighting::kMayWait);
      if (tasks.size() > 1) return {};
    }
    const TaskList waiters = evidence_.stall ? Waiters(tasks) : timed_out_;
    if (tasks.empty() || waiters.empty()) return {};
    const Sighting& sighting = SightingOf(*tasks[0]);
    if (tasks.size() > 1 && !final && sighting.conduct != Sighting::kStopped) return {};

    const std::string others =
        absl::StrCat(attempt_.NameTasks(waiters),
                     evidence_.stall ? " waited for " : " timed out waiting for ", Them(tasks));
    const std::string subject = attempt_.Describe(*tasks[0]);
    return {tasks,
            tasks.size() == 1
                ? absl::StrCat(subject, " ", DescribeSighting(sighting), ", while ", others)
                : absl::StrCat(attempt_.NameWithHost(tasks), " were busy or stuck, while ", others),
            absl::StrCat("in ", sighting.looks,
                         " looks at its stack, it was never in a call that waits for peers"),
            &evidence_.sightings.stacks()};
  }

  Finding FindEarlyExit() const {
    const TaskList tasks = ExitedEarly();
    const TaskList needy = evidence_.stall ? Seen(Sighting::kWaiting) : evidence_.victims;
    if (tasks.empty() || needy.empty()) return {};
    return {tasks,
            absl::StrCat(attempt_.NameWithHost(tasks), " exited with code 0 while ",
                         attempt_.NameTasks(needy), " still needed ", Them(tasks)),
            absl::StrCat(
                "it left without an error about a peer, and ", attempt_.NameTasks(needy), " ",
                evidence_.stall ? "went on waiting" : DescribePeerError(needy[0]->error().kind()))};
  }

  // A nested launcher ends its stuck worker as soon as another times out, so none is left to see.
  Finding FindEarlierHang() const {
    const std::optional<EarlierHang>& hang = evidence_.earlier_hang;
    if (!hang || timed_out_.empty() ||
        std::ranges::any_of(hang->awaited, [](const Task* task) { return Survived(*task); })) {
      return {};
    }
    return {hang->awaited, "the job hung until a time-out: " + hang->summary,
            "the stacks from before the time-out show the others waiting for it", &hang->stacks};
  }

  const Task* FindFirstWithOwnError() const {
    if (attempt_.size() == 1 && !evidence_.victims.empty()) return evidence_.victims[0];
    const Task* first = FirstComplainant();
    if (first == nullptr || complainants_.size() < 2 || !timed_out_.empty()) return nullptr;
    const bool only_one = std::ranges::all_of(complainants_, [&](const Task* task) {
      return (task->error().kind() == v1::TaskError::AFTER_PEER_ERROR) == (task == first);
    });
    return only_one && first->error().printed_at() > 0 && first->state.exit().code() != 0 ? first
                                                                                          : nullptr;
  }

  // Returns the task that first printed an error about a peer, or null. A time-out comes before the
  // losses that it causes, whatever the hosts' clocks say.
  const Task* FirstComplainant() const {
    const TaskList& tasks = timed_out_.empty() ? complainants_ : timed_out_;
    const auto first = std::ranges::min_element(tasks, {}, [](const Task* task) {
      return std::pair(task->error().message().empty(), task->error().printed_at());
    });
    return first == tasks.end() ? nullptr : *first;
  }

  v1::Verdict Begin(const std::string& summary, const v1::Stacks& stacks) const {
    v1::Verdict verdict =
        evidence_.stall
            ? GaveUp(v1::Verdict::STALLED,
                     absl::StrCat("no task has printed for ", HumanDuration(*evidence_.stall),
                                  " (--stall-timeout): ", summary))
            : Failure(v1::Verdict::PEER_LEFT, OwnExitCode(*evidence_.victims[0]), summary);
    *verdict.mutable_stacks() = stacks;
    if (const Task* witness = FirstComplainant()) {
      *verdict.mutable_witness() = BriefStatusOf(*witness);
    }
    return verdict;
  }

  v1::TaskStatus BriefStatusOf(const Task& task) const {
    v1::TaskStatus status = attempt_.StatusOf(task);
    if (status.state().has_exit()) {
      v1::Exit& exit = *status.mutable_state()->mutable_exit();
      exit.clear_stderr_tail();
      exit.clear_stdout_tail();
      exit.clear_error_file();
    }
    return status;
  }

  v1::Verdict Convict(const Finding& finding) const {
    v1::Verdict verdict =
        Begin(finding.summary,
              finding.stacks != nullptr ? *finding.stacks : evidence_.sightings.stacks());
    if (finding.stacks != nullptr) MarkAwaited(attempt_, finding.tasks, *verdict.mutable_stacks());
    Blame(attempt_, finding.tasks, finding.evidence, verdict);
    if (std::ranges::count(finding.tasks, FirstComplainant()) > 0) verdict.clear_witness();
    return verdict;
  }

  // Returns what is known of a task, and how suspect that makes it. The most suspect has 0.
  std::pair<int, std::string> Suspicion(const Task& task) const {
    const v1::TaskError& error = task.error();
    if (!error.host_fault().empty()) return {0, "printed: " + error.host_fault()};
    if (error.kind() == v1::TaskError::AFTER_PEER_ERROR) {
      return {1, absl::StrCat(DescribePeerError(error.kind()), ": ", error.message())};
    }
    if (ConcernsPeer(error)) return {kNoSign, DescribePeerError(error.kind())};
    if (error.kind() == v1::TaskError::OWN && !error.caught()) {
      return {0, "may have been ending with an error of its own: " + error.message()};
    }
    if (task.lost) return {0, "was on a host that is lost"};
    if (task.succeeded()) return {kNoSign, "had exited with code 0"};
    if (!Survived(task)) return {1, DescribeExit(task.state.exit())};
    const Sighting& sighting = SightingOf(task);
    if (sighting.conduct == Sighting::kWaiting) return {kNoSign, DescribeSighting(sighting)};
    return {sighting.conduct > Sighting::kMayWait && task.rank >= 0 ? 1 : 2,
            DescribeSighting(sighting)};
  }

  v1::Verdict CannotTell() const {
    std::string summary = "Muster cannot tell which task is at fault";
    if (const Task* first = FirstComplainant(); first != nullptr && !evidence_.stall) {
      const v1::TaskError::Kind kind = first->error().kind();
      const TaskList alike = Where([&](const Task& task) { return task.error().kind() == kind; });
      summary =
          absl::StrCat(attempt_.NameTasks(alike), " ", DescribePeerError(kind), ", and ", summary);
    }
    const bool saw_none = evidence_.sightings.stacks().groups().empty() && evidence_.earlier_hang;
    v1::Verdict verdict =
        Begin(summary, saw_none ? evidence_.earlier_hang->stacks : evidence_.sightings.stacks());
    for (v1::StackGroup& group : *verdict.mutable_stacks()->mutable_groups()) group.clear_suspect();

    // Tasks against which nothing speaks are listed only if there are no others.
    std::array<TaskList, kNoSign + 1> by_suspicion;
    for (const Task* task : Where([](const Task&) { return true; })) {
      by_suspicion[Suspicion(*task).first].push_back(task);
    }
    std::stable_partition(by_suspicion[kNoSign].begin(), by_suspicion[kNoSign].end(),
                          [](const Task* task) { return ConcernsPeer(task->error()); });
    for (int level = 0; level <= kNoSign && (level < kNoSign || verdict.suspects().empty());
         ++level) {
      for (const Task* task : by_suspicion[level]) {
        if (verdict.suspects_size() == kMostNamedInVerdict) break;
        v1::TaskStatus& suspect = *verdict.add_suspects() = BriefStatusOf(*task);
        suspect.set_evidence(Suspicion(*task).second);
      }
    }
    return verdict;
  }

  static constexpr int kNoSign = 3;

  const Attempt& attempt_;
  const Evidence& evidence_;
  // The tasks whose error concerns a peer, also those that then exited 0 or were stopped, and those
  // of them that timed out.
  const TaskList complainants_;
  const TaskList timed_out_;
};

}  // namespace

bool NeedsMoreTime(const Attempt& attempt, const Evidence& evidence) {
  return Trial(attempt, evidence).NeedsMoreTime();
}

v1::Verdict Judge(const Attempt& attempt, const Evidence& evidence) {
  if (attempt.counts().unsucceeded == 0) return Succeeded("succeeded");
  // A task that its agent stopped unasked is the peer that the others lost.
  if (evidence.stopped_unasked || (evidence.victims.empty() && !evidence.stall)) {
    return GaveUp(v1::Verdict::SERVER_LOST,
                  "the tasks were stopped while the server was out of reach");
  }
  v1::Verdict verdict = Trial(attempt, evidence).Decide();
  *verdict.mutable_stacks() = AbridgeStacks(std::move(*verdict.mutable_stacks()));
  if (verdict.stacks().groups().empty()) verdict.clear_stacks();
  return verdict;
}

}  // namespace muster
