#include "client/watch/task_tracker.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "client/inspect/proc_files.h"
#include "proto/stacks.h"

namespace muster {
namespace {

// A main thread that has run no Python for this long is waiting or stuck.
constexpr absl::Duration kStillAfter = absl::Seconds(1);
// A little under the 5 s after which a DataLoader looks whether its workers live.
constexpr absl::Duration kLoaderWakesAfter = absl::Milliseconds(4500);
// A longer gap between two samples means that the agent itself was paused.
constexpr absl::Duration kLongestGap = absl::Seconds(3);
constexpr absl::Duration kLookForPeersEvery = absl::Seconds(2);
// WaitHistory covers so many periods of this length.
constexpr size_t kPeriodsKept = 6;
constexpr absl::Duration kPeriod = absl::Seconds(3);
// A task that stands still for this long is in a pause, such as a checkpoint, and not in a step.
constexpr absl::Duration kLongestStep = absl::Seconds(6);
// A stack is worth more than the text of its line, so it waits only this long for the file.
constexpr absl::Duration kSourceTimeout = absl::Milliseconds(100);
constexpr int kMostRelatives = 16;
// After an uncaught exception, a process gets one of these times to exit before it counts as
// failed.
constexpr absl::Duration kShortTimeToExit = absl::Seconds(3);
constexpr absl::Duration kLongTimeToExit = absl::Seconds(30);

std::vector<pid_t> AncestorsBelow(pid_t root, pid_t parent) {
  constexpr size_t kDeepest = 64;
  std::vector<pid_t> ancestors;
  while (parent != root && parent > 1 && ancestors.size() < kDeepest) {
    ancestors.push_back(parent);
    const std::optional<inspect::ThreadStat> stat = inspect::ReadThreadStat(parent, parent);
    parent = stat ? stat->parent : root;
  }
  return ancestors;
}

// Returns the frame that stands for the whole stack, or null if there are none.
const v1::Frame* LeadingFrame(const v1::ThreadStack& thread) {
  const v1::Frame* own = InnermostUserFrame(thread);
  return own != nullptr || thread.frames().empty() ? own : &thread.frames(0);
}

// A task without Python has one main process: the first that does more than wait for a child.
size_t FirstBusyProcess(const std::vector<v1::ProcessStack>& stacks) {
  const auto busy = absl::c_find_if(stacks, [](const v1::ProcessStack& stack) {
    const std::string& call = MainThread(stack).system_call();
    return call != "wait4" && call != "waitid" && call != "rt_sigsuspend";
  });
  return busy == stacks.end() ? 0 : busy - stacks.begin();
}

}  // namespace

TaskTracker::TaskTracker(WatchedTask task, SourceLines& sources)
    : task_(std::move(task)), sources_(sources), inspector_(task_.keeper) {
  inspector_.IgnoreGroup(task_.standby_group);
}

void TaskTracker::Sample(absl::Time now) {
  // Time in which the agent itself was paused, as by `scontrol suspend`, says nothing of the task.
  if (const absl::Duration gap = now - now_; gap > kLongestGap) {
    for (auto& [pid, process] : processes_) process.progressed_at += gap;
  }
  now_ = now;
  std::map<pid_t, Process> earlier = std::exchange(processes_, {});
  for (inspect::ProcessSample& sample : inspector_.Sample()) {
    const pid_t pid = sample.stack.pid();
    if (auto known = earlier.extract(pid); !known.empty()) {
      processes_.insert(std::move(known));
    } else {
      processes_[pid] = {.ancestors = AncestorsBelow(task_.keeper, sample.stack.parent_pid()),
                         .first_seen_at = now,
                         .progressed_at = now,
                         .ran_python_at = now,
                         .look_for_peers_at = now};
    }
    Update(pid, processes_[pid], std::move(sample));
  }
  ChooseMainProcesses();
  for (auto& [pid, process] : processes_) {
    if (process.main) CountSample(pid, process);
  }
}

void TaskTracker::Update(pid_t pid, Process& process, inspect::ProcessSample sample) {
  const bool awaited_loader = process.wait == WaitKind::kLoader;
  if (sample.stack.threads().empty()) sample.stack.add_threads();
  const bool was_stopped = process.thread.state() == v1::ThreadStack::STOPPED;
  process.thread = std::move(*sample.stack.mutable_threads(0));
  process.wait = ClassifyFrames(process.thread);
  if (process.uncaught_exception.empty() && !sample.stack.uncaught_exception().empty()) {
    process.uncaught_exception = sample.stack.uncaught_exception();
    process.uncaught_at = now_;
  }
  if (was_stopped && process.thread.state() != v1::ThreadStack::STOPPED) {
    process.progressed_at = now_;
  }
  if (sample.ran_python) {
    const bool only_woke = awaited_loader && process.wait == WaitKind::kLoader &&
                           now_ - process.ran_python_at >= kLoaderWakesAfter;
    if (!only_woke) process.progressed_at = now_;
    process.ran_python_at = now_;
  }
  if (process.wait == WaitKind::kNone && process.has_peers && !process.thread.frames().empty()) {
    // Reading the file of every library frame that a sample happens on would cost too much.
    const v1::Frame& innermost = process.thread.frames(0);
    if ((innermost.kind() == v1::Frame::USER || !sample.ran_python) &&
        LineWaitsForDevice(sources_.Find(pid, innermost, absl::ZeroDuration()))) {
      process.wait = WaitKind::kDevice;
    }
  }
  // An import runs a framework's code without waiting in it, and a launcher's peers are launchers.
  if (!process.has_peers && process.wait == WaitKind::kPeers && !IsLaunching(process.thread)) {
    process.has_peers = !IsImporting(process.thread) || now_ - process.progressed_at >= kStillAfter;
  }
  // Having peers is what makes a process a main one, so the others are looked at too.
  if (!process.has_peers && now_ >= process.look_for_peers_at && !IsHelping(process.thread)) {
    process.has_peers = HasJoinedPeers(pid);
    process.look_for_peers_at = now_ + std::clamp((now_ - process.first_seen_at) / 16,
                                                  kLookForPeersEvery, 3 * kLookForPeersEvery);
  }
}

void TaskTracker::ChooseMainProcesses() {
  // A launcher has Python processes below it. It is known by its frames, or else by having no
  // peers while one of those has.
  std::set<pid_t> launchers;
  for (const auto& [pid, process] : processes_) {
    if (IsHelping(process.thread)) continue;
    for (const pid_t ancestor : process.ancestors) {
      const auto found = processes_.find(ancestor);
      if (found == processes_.end() || found->second.has_peers) continue;
      if (process.has_peers || IsLaunching(found->second.thread)) launchers.insert(ancestor);
    }
  }
  const auto is_below = [&](const Process& process, bool launcher) {
    return absl::c_any_of(process.ancestors, [&](pid_t ancestor) {
      return processes_.contains(ancestor) && launchers.contains(ancestor) == launcher;
    });
  };
  const bool any_has_peers =
      absl::c_any_of(processes_, [](const auto& entry) { return entry.second.has_peers; });
  for (auto& [pid, process] : processes_) {
    // A monitor that a shell script started beside the training is not what the peers wait for.
    const bool bystander =
        any_has_peers && !process.has_peers && !is_below(process, /*launcher=*/true);
    process.main = !launchers.contains(pid) && !IsHelping(process.thread) &&
                   !is_below(process, /*launcher=*/false) && !bystander;
  }
}

void TaskTracker::CountSample(pid_t pid, Process& process) {
  // Who waits for whom during start-up or a pause says nothing of the steps, so the history begins
  // anew after one. It leaves a period's time for the peers to come out of theirs.
  if (!process.has_peers || IsImporting(process.thread) ||
      now_ - process.progressed_at >= kLongestStep) {
    process.periods.clear();
    process.steady_from = now_ + kPeriod;
  } else if (now_ >= process.steady_from) {
    std::deque<Period>& periods = process.periods;
    if (periods.empty() || now_ - periods.back().began >= kPeriod) {
      periods.push_back({.began = now_});
    }
    if (periods.size() > kPeriodsKept + 1) periods.pop_front();
    ++periods.back().samples;
    periods.back().waiting += process.waits() ? 1 : 0;
  }
  const v1::Frame* frame = LeadingFrame(process.thread);
  if (frame == nullptr) return;
  for (auto& [id, counts] : profiles_) {
    v1::Profile::Entry& entry = counts[pid][absl::StrCat(process.waits(), FileAndLine(*frame))];
    if (entry.samples() == 0) *entry.mutable_site()->mutable_frame() = *frame;
    entry.set_waiting(process.waits());
    entry.set_samples(entry.samples() + 1);
  }
}

bool TaskTracker::has_peers() const {
  return task_.ranked &&
         absl::c_any_of(processes_, [](const auto& entry) { return entry.second.has_peers; });
}

absl::Duration TaskTracker::still_for() const {
  absl::Duration longest;
  for (const auto& [pid, process] : processes_) {
    if (task_.ranked && process.main && process.has_peers) {
      longest = std::max(longest, now_ - process.progressed_at);
    }
  }
  return longest;
}

std::string TaskTracker::lingering_exception() const {
  for (const auto& [pid, process] : processes_) {
    // A wrapper may yet start the script again, unless it cannot exit for want of its peers.
    const bool urgent =
        process.wait == WaitKind::kPeers || (process.has_peers && process.ancestors.empty());
    const absl::Duration allowed = urgent ? kShortTimeToExit : kLongTimeToExit;
    if (process.main && now_ - process.uncaught_at >= allowed) return process.uncaught_exception;
  }
  return "";
}

v1::WaitHistory TaskTracker::wait_history() const {
  v1::WaitHistory least;
  double least_mean = 2;
  for (const auto& [pid, process] : processes_) {
    if (!task_.ranked || !process.main || process.periods.size() < 2) continue;
    v1::WaitHistory history;
    for (size_t i = 0; i + 1 < process.periods.size(); ++i) {
      const Period& period = process.periods[i];
      history.add_shares(static_cast<float>(period.waiting) / static_cast<float>(period.samples));
      history.set_samples(history.samples() + period.samples);
    }
    const double mean = absl::c_accumulate(history.shares(), 0.0) / history.shares_size();
    if (mean >= least_mean) continue;
    least_mean = mean;
    least = std::move(history);
  }
  return least;
}

v1::Site TaskTracker::SiteOf(pid_t pid, const v1::Frame& frame, absl::Duration timeout) {
  v1::Site site;
  *site.mutable_frame() = frame;
  site.set_source(sources_.Find(pid, frame, timeout));
  return site;
}

v1::MainProcess TaskTracker::Member(pid_t pid) const {
  v1::MainProcess member;
  member.set_task(task_.name);
  member.set_pid(pid);
  return member;
}

v1::StackGroup TaskTracker::Describe(v1::ProcessStack stack, absl::Duration barrier_wait) {
  v1::StackGroup group;
  *group.add_members() = Member(stack.pid());
  group.set_ranked(task_.ranked);
  const v1::ThreadStack& thread = MainThread(stack);
  if (const v1::Frame* frame = LeadingFrame(thread)) {
    *group.mutable_site() = SiteOf(stack.pid(), *frame, kSourceTimeout);
  }
  group.set_importing(IsImporting(thread));

  absl::Duration still = barrier_wait;
  if (const auto found = processes_.find(stack.pid());
      found != processes_.end() && stack.error().empty()) {
    const Process& process = found->second;
    still = std::max(still, now_ - process.progressed_at);
    group.set_has_peers(process.has_peers);
    group.set_may_wait(process.has_peers && still >= kStillAfter && !process.waits() &&
                       MayWaitUnseen(thread));
    group.set_activity(still < kStillAfter ? v1::StackGroup::RUNNING
                       : process.waits()   ? v1::StackGroup::WAITING
                                           : v1::StackGroup::STUCK);
  }
  const WaitKind wait = ClassifyFrames(thread);
  const bool on_own_line = !thread.frames().empty() && LeadingFrame(thread) == &thread.frames(0);
  group.set_in_peer_wait(wait == WaitKind::kPeers || barrier_wait > absl::ZeroDuration());
  group.set_in_device_wait(wait == WaitKind::kDevice ||
                           (on_own_line && LineWaitsForDevice(group.site().source())));
  if (barrier_wait >= kStillAfter) group.set_activity(v1::StackGroup::WAITING);
  if (thread.state() == v1::ThreadStack::STOPPED) group.set_activity(v1::StackGroup::STOPPED);
  group.set_still_s(absl::ToDoubleSeconds(still));
  group.set_least_still_s(group.still_s());
  *group.mutable_process() = std::move(stack);
  return group;
}

void TaskTracker::AddRelative(
    v1::ProcessStack stack,
    google::protobuf::RepeatedPtrField<v1::StackGroup::Relative>& relatives) {
  const std::string key = ProcessKey(stack);
  for (v1::StackGroup::Relative& known : relatives) {
    if (ProcessKey(known.process()) != key) continue;
    known.set_count(known.count() + 1);
    return;
  }
  if (relatives.size() >= kMostRelatives) return;
  v1::StackGroup::Relative& relative = *relatives.Add();
  relative.set_count(1);
  if (const v1::Frame* frame = InnermostUserFrame(MainThread(stack))) {
    *relative.mutable_site() = SiteOf(stack.pid(), *frame, kSourceTimeout);
  }
  *relative.mutable_process() = std::move(stack);
}

v1::Stacks TaskTracker::ReadStacks(inspect::Inspector::NativeFrames native,
                                   absl::Duration barrier_wait) {
  std::vector<v1::ProcessStack> stacks = inspector_.ReadAll(native);
  std::set<pid_t> mains;
  for (const v1::ProcessStack& stack : stacks) {
    const auto found = processes_.find(stack.pid());
    if (found != processes_.end() && found->second.main) mains.insert(stack.pid());
  }
  if (mains.empty() && !stacks.empty()) mains.insert(stacks[FirstBusyProcess(stacks)].pid());

  v1::Stacks result;
  // The group of each main process and of its descendants. Parents come before their children.
  std::map<pid_t, v1::StackGroup*> group_of;
  google::protobuf::RepeatedPtrField<v1::StackGroup::Relative> wrappers;
  for (v1::ProcessStack& stack : stacks) {
    const pid_t pid = stack.pid();
    if (mains.contains(pid)) {
      group_of[pid] = &(*result.add_groups() = Describe(std::move(stack), barrier_wait));
    } else if (const auto parent = group_of.find(stack.parent_pid()); parent != group_of.end()) {
      group_of[pid] = parent->second;
      AddRelative(std::move(stack), *parent->second->mutable_children());
    } else {
      AddRelative(std::move(stack), wrappers);
    }
  }
  for (v1::StackGroup& group : *result.mutable_groups()) *group.mutable_wrappers() = wrappers;
  return result;
}

std::vector<v1::Profile> TaskTracker::EndProfile(int64_t id) {
  std::vector<v1::Profile> profiles;
  for (auto& [pid, counts] : profiles_[id]) {
    v1::Profile& profile = profiles.emplace_back();
    *profile.add_members() = Member(pid);
    for (auto& [key, entry] : counts) {
      profile.set_samples(profile.samples() + entry.samples());
      entry.mutable_site()->set_source(sources_.Find(pid, entry.site().frame(), kSourceTimeout));
      *profile.add_entries() = std::move(entry);
    }
  }
  profiles_.erase(id);
  return profiles;
}

}  // namespace muster
