#include "client/watch/task_watcher.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/diagnostics.h"
#include "base/units.h"

namespace muster {
namespace {

// A task that ends sooner is never looked at, and costs no thread.
constexpr absl::Duration kFirstSampleAfter = absl::Seconds(1);
// The time between samples. Telling a straggler takes many, so a task with peers gets the most.
constexpr absl::Duration kIntervalForProfile = absl::Milliseconds(10);
constexpr absl::Duration kIntervalWithPeers = absl::Milliseconds(70);
constexpr absl::Duration kIntervalForPython = absl::Milliseconds(500);
constexpr absl::Duration kLongestInterval = absl::Seconds(5);
// Samples come less often if they would take more than this share of a CPU for each task.
constexpr double kCpuShare = 0.003;
constexpr double kCpuShareForProfile = 0.05;

absl::Duration ThreadCpuTime() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return absl::DurationFromTimespec(used);
}

v1::Stacks UnreadTask(const std::string& task, std::string reason) {
  v1::Stacks stacks;
  v1::Stacks::Unread& unread = *stacks.add_unread();
  unread.set_tasks(task);
  unread.set_reason(std::move(reason));
  return stacks;
}

}  // namespace

void TaskWatcher::Watch(WatchedTask task, absl::Duration no_progress_after) {
  const int slot = task.slot;
  Watched& watched = tasks_[slot] = {
      .name = task.name, .since = MonotonicNow(), .no_progress_after = no_progress_after};
  watched.tracker = std::make_shared<TaskTracker>(std::move(task), sources_);
  ScheduleSample(slot, kFirstSampleAfter);
}

void TaskWatcher::Forget(int slot) {
  tasks_.erase(slot);
  if (tasks_.empty()) sources_.Clear();
}

void TaskWatcher::ScheduleSample(int slot, absl::Duration delay) {
  tasks_.at(slot).next_sample = loop_.After(delay, [this, slot] {
    const bool posted = ThreadOf(slot).TryPost([this, slot, tracker = tasks_.at(slot).tracker] {
      const absl::Duration cpu_before = ThreadCpuTime();
      tracker->Sample(MonotonicNow());
      Sampled sampled = {tracker->has_python(), tracker->has_peers(), tracker->still_for(),
                         tracker->wait_history()};
      sampled.lingering_exception = tracker->lingering_exception();
      sampled.cpu_time = ThreadCpuTime() - cpu_before;
      loop_.Post([this, slot, tracker, sampled = std::move(sampled)] {
        const auto task = tasks_.find(slot);
        if (task != tasks_.end() && task->second.tracker == tracker) OnSampled(slot, sampled);
      });
    });
    if (!posted) ScheduleSample(slot, kLongestInterval);
  });
}

void TaskWatcher::OnSampled(int slot, const Sampled& sampled) {
  Watched& task = tasks_.at(slot);
  // A program that is not Python may yet start some, but that grows less likely with time.
  absl::Duration interval =
      std::clamp((MonotonicNow() - task.since) / 2, kIntervalForPython, kLongestInterval);
  if (sampled.has_python) interval = sampled.has_peers ? kIntervalWithPeers : kIntervalForPython;
  interval = std::max(interval, std::min(sampled.cpu_time / kCpuShare, kIntervalForPython));
  if (task.open_profiles > 0 && sampled.has_python) {
    interval =
        std::max(kIntervalForProfile, std::min(sampled.cpu_time / kCpuShareForProfile, interval));
  }
  // Samples at even intervals could keep step with the training loop, and see one part of it only.
  ScheduleSample(slot, interval * std::uniform_real_distribution(0.75, 1.25)(random_));

  if (!task.lingers && !sampled.lingering_exception.empty()) {
    task.lingers = true;
    callbacks_.on_lingering_exception(slot, sampled.lingering_exception);
  }
  const bool no_progress = sampled.still_for >= task.no_progress_after;
  if (no_progress == task.no_progress &&
      std::ranges::equal(sampled.history.shares(), task.history.shares())) {
    return;
  }
  VLOG_IF(1, no_progress != task.no_progress)
      << task.name << (no_progress ? " makes no progress" : " moves again");
  task.no_progress = no_progress;
  task.history = sampled.history;
  callbacks_.on_progress(slot, no_progress, task.history);
}

void TaskWatcher::Probe(const v1::Probe& probe) {
  const int64_t id = probe.id();
  VLOG(1) << "probe " << id << " asks for the stacks of " << probe.targets_size() << " tasks";
  OpenProbe& open = probes_[id];
  open.probe = probe;
  if (probe.sample_s() <= 0) {
    ReadStacks(id);
    return;
  }
  for (const v1::Probe::Target& target : probe.targets()) {
    const auto task = tasks_.find(target.slot());
    if (task == tasks_.end()) continue;
    const auto begin = [tracker = task->second.tracker, id] { tracker->BeginProfile(id); };
    // ReadStacks() reports a thread that cannot be started.
    if (!ThreadOf(target.slot()).TryPost(begin)) continue;
    ++task->second.open_profiles;
    if (task->second.next_sample.active()) ScheduleSample(target.slot(), absl::ZeroDuration());
  }
  open.timer = loop_.After(absl::Seconds(probe.sample_s()), [this, id] { ReadStacks(id); });
}

void TaskWatcher::ReadStacks(int64_t id) {
  OpenProbe& open = probes_.at(id);
  const auto native = open.probe.kind() == v1::Probe::NATIVE_STACKS
                          ? inspect::Inspector::NativeFrames::kInclude
                          : inspect::Inspector::NativeFrames::kOmit;
  const absl::Time deadline = MonotonicNow() + absl::Seconds(open.probe.timeout_s());
  for (const v1::Probe::Target& target : open.probe.targets()) {
    const auto found = tasks_.find(target.slot());
    if (found == tasks_.end()) continue;
    Watched& task = found->second;
    if (open.probe.sample_s() > 0 && task.open_profiles > 0) --task.open_profiles;
    const auto read = [this, tracker = task.tracker, id, native, target, deadline] {
      std::vector<v1::Profile> profiles = tracker->EndProfile(id);
      if (MonotonicNow() >= deadline) return;
      tracker->Sample(MonotonicNow());
      v1::Stacks stacks = tracker->ReadStacks(native, absl::Seconds(target.barrier_wait_s()));
      if (stacks.groups().empty()) stacks = UnreadTask(tracker->task().name, "it has no process");
      for (v1::Profile& profile : profiles) *stacks.add_profiles() = std::move(profile);
      loop_.Post([this, id, slot = target.slot(), stacks = std::move(stacks)]() mutable {
        OnStacks(id, slot, std::move(stacks));
      });
    };
    if (ThreadOf(target.slot()).TryPost(read)) {
      open.unread[target.slot()] = task.name;
    } else {
      open.merger.Add(UnreadTask(task.name, "its agent cannot start a thread; see 'ulimit -u'"));
    }
  }
  open.timer =
      loop_.At(open.unread.empty() ? MonotonicNow() : deadline, [this, id] { Answer(id); });
}

void TaskWatcher::OnStacks(int64_t id, int slot, v1::Stacks stacks) {
  const auto open = probes_.find(id);
  if (open == probes_.end()) return;
  open->second.merger.Add(std::move(stacks));
  open->second.unread.erase(slot);
  if (open->second.unread.empty()) Answer(id);
}

void TaskWatcher::Answer(int64_t id) {
  auto entry = probes_.extract(id);
  OpenProbe& open = entry.mapped();
  const std::string reason = "its memory could not be read within " +
                             HumanDuration(absl::Seconds(open.probe.timeout_s())) +
                             "; the host is overloaded, or a mount hangs";
  for (const auto& [slot, name] : open.unread) open.merger.Add(UnreadTask(name, reason));
  v1::ProbeAnswer answer;
  answer.set_id(id);
  *answer.mutable_stacks() = std::move(open.merger).Finish();
  callbacks_.on_answer(std::move(answer));
}

}  // namespace muster
