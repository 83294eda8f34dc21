#include "service/core/watch/hang_judge.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "proto/stacks.h"
#include "proto/tasks.h"

namespace muster {
namespace {

using Group = v1::StackGroup;
using Groups = std::vector<Group*>;

// The summary has a clause for so many sites of suspects, and for so many of waiting tasks.
constexpr size_t kMostClauses = 3;
// The texts of a finding are kept and sent on, and agents supply parts of them.
constexpr size_t kLongestFindingText = 2048;

template <typename Predicate>
Groups Where(Groups groups, Predicate wanted) {
  std::erase_if(groups, [&](const Group* group) { return !wanted(*group); });
  return groups;
}

Groups Doing(const Groups& groups, Group::Activity activity) {
  return Where(groups, [&](const Group& group) { return group.activity() == activity; });
}

Groups Without(const Groups& groups, const Groups& unwanted) {
  const std::set<const Group*> set(unwanted.begin(), unwanted.end());
  return Where(groups, [&](const Group& group) { return !set.contains(&group); });
}

std::vector<const v1::MainProcess*> MembersOf(const Groups& groups) {
  std::vector<const v1::MainProcess*> members;
  for (const Group* group : groups) {
    for (const v1::MainProcess& member : group->members()) members.push_back(&member);
  }
  return members;
}

size_t Size(const Groups& groups) {
  size_t size = 0;
  for (const Group* group : groups) size += group->members_size();
  return size;
}

// Splits the groups by their line of the user's code, the most populous first.
std::vector<Groups> BySite(const Groups& groups) {
  std::map<std::string, Groups> by_line;
  for (Group* group : groups) by_line[FileAndLine(group->site().frame())].push_back(group);
  std::vector<Groups> sites;
  sites.reserve(by_line.size());
  for (auto& [line, same] : by_line) sites.push_back(std::move(same));
  std::ranges::stable_sort(sites, std::greater(), Size);
  return sites;
}

// Returns the groups at the site that has more than half of the members, and at least two.
Groups Majority(const Groups& groups, size_t members) {
  const std::vector<Groups> sites = BySite(groups);
  if (sites.empty() || Size(sites[0]) < 2 || 2 * Size(sites[0]) <= members) return {};
  return sites[0];
}

// Returns the tasks that are known to wait, and those that must be taken to. Tasks that only may
// be waiting count if they are a majority on one line, or if all the others plainly are not.
Groups FindWaiters(const Groups& ranked) {
  Groups waiters = Doing(ranked, Group::WAITING);
  const Groups others = Without(ranked, waiters);
  const Groups candidates = Where(Doing(others, Group::STUCK), std::mem_fn(&Group::may_wait));
  const Groups rest = Without(others, candidates);
  Groups presumed = Majority(candidates, Size(others));
  if (waiters.empty() && !rest.empty() && Doing(rest, Group::STUCK).size() == rest.size()) {
    presumed = candidates;
  }
  // Tasks that are known to wait must be waiting for someone.
  if (waiters.empty() || presumed.size() < others.size()) {
    waiters.insert(waiters.end(), presumed.begin(), presumed.end());
  }
  return waiters;
}

Groups FindSuspects(const Groups& ranked, const Groups& waiters, double waited_s, bool complete) {
  const Groups others = Without(ranked, waiters);
  if (Groups stopped = Doing(others, Group::STOPPED); !stopped.empty()) return stopped;
  // Beside a task that has been stuck for most of the wait, one that runs is only late.
  Groups stuck = Where(Doing(others, Group::STUCK),
                       [&](const Group& group) { return 2 * group.still_s() >= waited_s; });
  if (!stuck.empty()) return stuck;
  Groups readable = Without(others, Doing(others, Group::UNKNOWN));
  if (!readable.empty()) return readable;
  if (!others.empty() || !complete) return {};
  const Groups majority = Majority(waiters, Size(waiters));
  return majority.empty() ? Groups() : Without(waiters, majority);
}

// Returns "worker:2 on n1", or "worker:2,5" for tasks on several hosts.
std::string Subject(const Groups& groups, bool with_host) {
  const std::vector<const v1::MainProcess*> members = MembersOf(groups);
  const std::string tasks = FormatTasks(TasksOf(members), /*max_runs=*/4);
  const bool one_host = std::ranges::all_of(
      members, [&](const v1::MainProcess* member) { return member->host() == members[0]->host(); });
  return with_host && one_host ? absl::StrCat(tasks, " on ", members[0]->host()) : tasks;
}

// Returns the verb in the form that agrees with the groups' number of tasks.
const char* Verb(const Groups& groups, const char* singular, const char* plural) {
  return TasksOf(MembersOf(groups)).size() == 1 ? singular : plural;
}

std::string At(const Groups& site) {
  if (!site[0]->site().has_frame()) return "";
  return " at " + FileAndLine(site[0]->site().frame());
}

std::string SuspectClause(const Groups& site, bool waits) {
  const Group& first = *site[0];
  const char* verb = Verb(site, " keeps running", " keep running");
  if (first.activity() == Group::STUCK) verb = Verb(site, " is stuck", " are stuck");
  if (first.activity() == Group::STOPPED) verb = Verb(site, " is stopped", " are stopped");
  if (waits) verb = Verb(site, " waits elsewhere,", " wait elsewhere,");
  std::string clause = absl::StrCat(Subject(site, /*with_host=*/true), verb, At(site));
  if (first.site().has_frame()) absl::StrAppend(&clause, " in ", first.site().frame().function());
  const auto child = std::ranges::find_if(first.children(), &Group::Relative::has_site);
  if (child != first.children().end() && Size(site) == 1) {
    absl::StrAppend(&clause, ", and its child ", child->process().pid(), " at ",
                    FileAndLine(child->site().frame()));
  }
  return clause;
}

// `suspects` holds the names of the tasks that are awaited. A task of several main processes may be
// on both sides.
std::string WaiterClause(const Groups& site, const std::set<std::string>& suspects) {
  const char* whom = suspects.empty() ? "" : suspects.size() == 1 ? " for it" : " for them";
  const std::string subject = Subject(site, /*with_host=*/false);
  const auto is_of_suspect = [&](const v1::MainProcess* member) {
    return suspects.contains(member->task());
  };
  if (!std::ranges::all_of(MembersOf(site), is_of_suspect)) {
    return absl::StrCat(subject, Verb(site, " waits", " wait"), whom, At(site));
  }
  return Size(site) == 1 ? absl::StrCat("another process of ", subject, " waits", whom, At(site))
                         : absl::StrCat("other processes of ", subject, " wait", whom, At(site));
}

// Returns the outermost frame in which the suspect's stack differs from the waiter's.
std::string PlaceOf(const Group& suspect, const Group& waiter) {
  const auto& own = MainThread(suspect.process()).frames();
  const auto& other = MainThread(waiter.process()).frames();
  const auto [frame, unused] = std::mismatch(
      own.rbegin(), own.rend(), other.rbegin(), other.rend(),
      [](const v1::Frame& a, const v1::Frame& b) { return FileAndLine(a) == FileAndLine(b); });
  std::string site = FileAndLine(suspect.site().frame());
  if (frame == own.rend()) return site;
  // A loop that stands right in that function is seen on another of its lines each time.
  if (suspect.activity() == Group::RUNNING && FileAndLine(*frame) == site) {
    return absl::StrCat(frame->function(), " while others are at ",
                        FileAndLine(waiter.site().frame()));
  }
  return FileAndLine(*frame);
}

}  // namespace

std::optional<HangFinding> JudgeHang(v1::Stacks& stacks, const std::vector<v1::TaskId>& exited) {
  Groups ranked;
  for (Group& group : *stacks.mutable_groups()) {
    if (group.ranked() && !group.members().empty()) ranked.push_back(&group);
  }
  if (Size(ranked) + exited.size() + stacks.unread_size() < 2) return std::nullopt;

  Groups waiters = FindWaiters(ranked);
  const bool known_wait = !Doing(waiters, Group::WAITING).empty();
  const bool nobody_waits = waiters.empty();
  if (nobody_waits) {
    // Peers that all stand still make no progress either, but nothing says who is to blame.
    waiters =
        Where(Doing(ranked, Group::STUCK), [](const Group& group) { return group.has_peers(); });
    if (waiters.empty() || !Doing(ranked, Group::RUNNING).empty()) return std::nullopt;
  }
  double waited_s = 0;
  for (const Group* group : waiters) waited_s = std::max(waited_s, group->still_s());

  const bool complete = exited.empty() && stacks.unread().empty();
  const Groups suspects = nobody_waits ? Doing(ranked, Group::STOPPED)
                                       : FindSuspects(ranked, waiters, waited_s, complete);
  const bool suspects_wait = Without(suspects, waiters).empty();
  // If all wait, the last to arrive was making progress until then.
  if (suspects_wait) {
    for (const Group* group : waiters) waited_s = std::min(waited_s, group->least_still_s());
  }
  waiters = Without(waiters, suspects);

  HangFinding finding{.waited = absl::Seconds(waited_s), .suspects = TasksOf(MembersOf(suspects))};
  const bool all_import = std::ranges::all_of(suspects, &Group::importing);
  finding.often_harmless = suspects.empty() ? !known_wait : all_import;
  finding.place = suspects.empty() ? FileAndLine(waiters[0]->site().frame())
                                   : PlaceOf(*suspects[0], *waiters[0]);

  std::vector<std::string> of_suspects;
  for (const Groups& site : BySite(suspects)) {
    of_suspects.push_back(SuspectClause(site, suspects_wait));
  }
  if (suspects.empty()) {
    if (!exited.empty()) {
      of_suspects.push_back(FormatTasks(exited, 4) + (exited.size() == 1 ? " has" : " have") +
                            " exited");
    }
    for (const v1::Stacks::Unread& unread : stacks.unread()) {
      of_suspects.push_back(absl::StrCat(unread.tasks(), " on ", unread.host(),
                                         " cannot be seen: ", unread.reason()));
    }
    if (const Groups unknown = Doing(ranked, Group::UNKNOWN); !unknown.empty()) {
      of_suspects.push_back("Muster can read no Python stack of " +
                            Subject(unknown, /*with_host=*/true));
    }
  }
  std::set<std::string> awaited;
  for (const v1::TaskId& task : finding.suspects) awaited.insert(TaskName(task));
  std::vector<std::string> of_waiters;
  for (const Groups& site : BySite(waiters)) of_waiters.push_back(WaiterClause(site, awaited));
  finding.summary =
      absl::StrCat(ListSome(of_suspects, kMostClauses, 0, "; "), of_suspects.empty() ? "" : "; ",
                   ListSome(of_waiters, kMostClauses, 0, "; "));
  for (std::string* text : {&finding.summary, &finding.place}) {
    *text = Printable(text->substr(0, kLongestFindingText));
  }

  for (Group* group : suspects) group->set_suspect(true);
  auto& groups = *stacks.mutable_groups();
  std::stable_partition(groups.pointer_begin(), groups.pointer_end(),
                        [](const Group* group) { return group->suspect(); });
  return finding;
}

}  // namespace muster
