#include "proto/stacks.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/tasks.h"

namespace muster {
namespace {

constexpr int kMostWholeGroups = 256;
constexpr int kMostProfiles = 32;
constexpr int kMostProfileEntries = 32;
// Profiles are merged if no more than this share of the time was spent in different places.
constexpr double kProfileTolerance = 0.12;

std::string ThreadKey(const v1::ThreadStack& thread) {
  std::string key;
  for (const auto* frames : {&thread.frames(), &thread.native_frames()}) {
    for (const v1::Frame& frame : *frames) {
      absl::StrAppend(&key, FileAndLine(frame), " ", frame.function(), "\n");
    }
  }
  // Without frames, the kernel's state is all that tells two threads apart.
  if (key.empty()) return absl::StrCat(thread.state(), " ", thread.system_call(), "\n");
  return key;
}

bool IsMainOrInUserCode(const v1::ThreadStack& thread) {
  return thread.main() ||
         std::ranges::count(thread.frames(), v1::Frame::USER, &v1::Frame::kind) > 0;
}

template <typename List>
void KeepFirst(List& list, int most) {
  while (list.size() > most) list.RemoveLast();
}

std::string GroupKey(const v1::StackGroup& group) {
  std::set<std::string> busy_children;
  for (const v1::StackGroup::Relative& child : group.children()) {
    if (child.has_site()) busy_children.insert(ProcessKey(child.process()));
  }
  return absl::StrCat(group.activity(), group.ranked(), group.has_peers(), group.importing(),
                      group.may_wait(), group.in_peer_wait(), group.in_device_wait(),
                      MainThread(group.process()).handling_exception(),
                      group.process().finalizing(), FileAndLine(group.site().frame()),
                      ProcessKey(group.process()), absl::StrJoin(busy_children, ""));
}

// Keeps only what a summary needs.
void DropStacks(v1::StackGroup& group) {
  v1::ThreadStack main;
  main.set_state(MainThread(group.process()).state());
  main.set_system_call(MainThread(group.process()).system_call());
  main.set_handling_exception(MainThread(group.process()).handling_exception());
  group.mutable_process()->clear_threads();
  *group.mutable_process()->add_threads() = std::move(main);
  group.clear_children();
  group.clear_wrappers();
}

std::string EntryKey(const v1::Profile::Entry& entry) {
  return absl::StrCat(entry.waiting(), FileAndLine(entry.site().frame()));
}

// Returns the share of time that the two spent in different places, from 0 to 1.
double ProfileDistance(const v1::Profile& one, const v1::Profile& other) {
  absl::flat_hash_map<std::string, double> difference;
  for (const auto& [profile, sign] : {std::pair(&one, 1.0), std::pair(&other, -1.0)}) {
    for (const v1::Profile::Entry& entry : profile->entries()) {
      difference[EntryKey(entry)] +=
          sign * entry.samples() / std::max<int64_t>(profile->samples(), 1);
    }
  }
  double sum = 0;
  for (const auto& [key, share] : difference) sum += std::abs(share);
  return sum / 2;
}

void KeepFrequentEntries(v1::Profile& profile) {
  auto& entries = *profile.mutable_entries();
  std::stable_sort(entries.begin(), entries.end(), [](const auto& one, const auto& other) {
    return one.samples() > other.samples();
  });
  KeepFirst(entries, kMostProfileEntries);
}

template <typename Groups>
void SortLargestFirst(Groups& groups) {
  std::stable_sort(groups.pointer_begin(), groups.pointer_end(),
                   [](const auto* one, const auto* other) {
                     return one->members_size() > other->members_size();
                   });
}

}  // namespace

std::string FileAndLine(const v1::Frame& frame) {
  const absl::string_view name =
      absl::string_view(frame.file()).substr(frame.file().rfind('/') + 1);
  return frame.line() == 0 ? std::string(name) : absl::StrCat(name, ":", frame.line());
}

const v1::ThreadStack& MainThread(const v1::ProcessStack& process) {
  return process.threads().empty() ? v1::ThreadStack::default_instance() : process.threads(0);
}

std::string ProcessKey(const v1::ProcessStack& process) {
  std::set<std::string> others;
  for (const v1::ThreadStack& thread : process.threads()) {
    if (!thread.main() && IsMainOrInUserCode(thread)) {
      others.insert(ThreadKey(thread));
    }
  }
  return absl::StrCat(process.command(), "\n", process.error(), "\n", process.uncaught_exception(),
                      "\n", ThreadKey(MainThread(process)), "\n", absl::StrJoin(others, "\n"));
}

std::vector<v1::TaskId> TasksOf(const std::vector<const v1::MainProcess*>& members) {
  std::set<std::pair<std::string, int>> sorted;
  for (const v1::MainProcess* member : members) {
    // A name that does not parse can only come from a broken agent, and names no task.
    if (const auto task = ParseTask(member->task()); task.ok()) {
      sorted.emplace(task->role(), task->index());
    }
  }
  std::vector<v1::TaskId> tasks;
  tasks.reserve(sorted.size());
  for (const auto& [role, index] : sorted) tasks.push_back(MakeTaskId(role, index));
  return tasks;
}

v1::Stacks AbridgeStacks(v1::Stacks stacks) {
  constexpr int kMostGroups = 8;
  constexpr int kMostMembers = 256;
  constexpr size_t kMostProcessBytes = 8 << 10;
  const auto abridge = [](v1::ProcessStack& process) {
    auto& threads = *process.mutable_threads();
    threads.erase(std::remove_if(threads.begin(), threads.end(), std::not_fn(IsMainOrInUserCode)),
                  threads.end());
    // Each turn of the loop below measures the whole process, so the bulk is cut first.
    constexpr int kMostThreads = 64;
    constexpr int kMostFrames = 256;
    KeepFirst(threads, kMostThreads);
    for (v1::ThreadStack& thread : threads) KeepFirst(*thread.mutable_frames(), kMostFrames);
    while (!threads.empty() && process.ByteSizeLong() > kMostProcessBytes) {
      if (threads.size() > 1 || threads[0].frames().empty()) {
        threads.RemoveLast();
      } else {
        threads[0].mutable_frames()->RemoveLast();
      }
    }
  };
  KeepFirst(*stacks.mutable_groups(), kMostGroups);
  KeepFirst(*stacks.mutable_unread(), kMostGroups);
  for (v1::StackGroup& group : *stacks.mutable_groups()) {
    group.set_omitted_members(group.omitted_members() +
                              std::max(group.members_size() - kMostMembers, 0));
    KeepFirst(*group.mutable_members(), kMostMembers);
    abridge(*group.mutable_process());
    group.clear_wrappers();
    auto& children = *group.mutable_children();
    children.erase(std::remove_if(children.begin(), children.end(),
                                  std::not_fn(&v1::StackGroup::Relative::has_site)),
                   children.end());
    KeepFirst(children, 1);
    for (v1::StackGroup::Relative& child : children) abridge(*child.mutable_process());
  }
  return stacks;
}

void StacksMerger::Add(v1::Stacks part) {
  for (v1::StackGroup& group : *part.mutable_groups()) AddGroup(std::move(group));
  for (v1::Profile& profile : *part.mutable_profiles()) AddProfile(std::move(profile));
  merged_.mutable_unread()->MergeFrom(part.unread());
}

void StacksMerger::AddGroup(v1::StackGroup group) {
  std::string key = GroupKey(group);
  if (merged_.groups_size() >= kMostWholeGroups && !places_.contains(key)) {
    DropStacks(group);
    key = GroupKey(group);
  }
  const auto [place, added] = places_.try_emplace(std::move(key), merged_.groups_size());
  if (added) {
    *merged_.add_groups() = std::move(group);
    return;
  }
  v1::StackGroup& known = *merged_.mutable_groups(place->second);
  known.mutable_members()->MergeFrom(group.members());
  known.set_still_s(std::max(known.still_s(), group.still_s()));
  known.set_least_still_s(std::min(known.least_still_s(), group.least_still_s()));
}

void StacksMerger::AddProfile(v1::Profile profile) {
  KeepFrequentEntries(profile);
  v1::Profile* nearest = nullptr;
  double least = merged_.profiles_size() < kMostProfiles ? kProfileTolerance : HUGE_VAL;
  for (v1::Profile& known : *merged_.mutable_profiles()) {
    if (const double distance = ProfileDistance(known, profile); distance <= least) {
      least = distance;
      nearest = &known;
    }
  }
  if (nearest == nullptr) {
    *merged_.add_profiles() = std::move(profile);
    return;
  }
  nearest->mutable_members()->MergeFrom(profile.members());
  nearest->set_samples(nearest->samples() + profile.samples());
  auto& entries = *nearest->mutable_entries();
  for (v1::Profile::Entry& entry : *profile.mutable_entries()) {
    const auto same = std::ranges::find(entries, EntryKey(entry), EntryKey);
    if (same == entries.end()) {
      entries.Add(std::move(entry));
    } else {
      same->set_samples(same->samples() + entry.samples());
    }
  }
  KeepFrequentEntries(*nearest);
}

v1::Stacks StacksMerger::Finish() && {
  SortLargestFirst(*merged_.mutable_groups());
  SortLargestFirst(*merged_.mutable_profiles());
  return std::move(merged_);
}

}  // namespace muster
