#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <random>

#include "base/event_loop.h"
#include "client/watch/optional_thread.h"
#include "client/watch/task_tracker.h"
#include "proto/stacks.h"

namespace muster {

// Samples an agent's tasks all the time, and answers probes. Call it on the loop's thread, where it
// also makes its callbacks.
//
// Reading a process can block on a mount that hangs, so it is done on a few threads, among which
// the tasks are divided. No timer depends on one of them, and a probe is answered by its deadline
// with whatever has been read. The destructor joins them. A task whose thread cannot be started
// goes unwatched until it can.
class TaskWatcher {
 public:
  struct Callbacks {
    // What is known of the task's progress has changed. See TaskState.
    std::function<void(int slot, bool no_progress, const v1::WaitHistory& history)> on_progress;
    std::function<void(v1::ProbeAnswer answer)> on_answer;
    // See TaskTracker::lingering_exception(). It is called at most once for a task.
    std::function<void(int slot, const std::string& type)> on_lingering_exception;
  };

  TaskWatcher(EventLoop& loop, Callbacks callbacks)
      : loop_(loop), callbacks_(std::move(callbacks)) {}

  // Begins to watch a task. It makes no progress once it has stood still for `no_progress_after`.
  void Watch(WatchedTask task, absl::Duration no_progress_after);
  void Forget(int slot);
  void Probe(const v1::Probe& probe);

 private:
  struct Watched {
    // It is used only on the task's thread.
    std::shared_ptr<TaskTracker> tracker;
    std::string name;
    absl::Time since;
    absl::Duration no_progress_after;
    // It is inactive while a sample is being taken.
    EventLoop::Subscription next_sample;
    int open_profiles = 0;
    bool no_progress = false;
    bool lingers = false;
    v1::WaitHistory history;
  };
  struct Sampled {
    bool has_python = false;
    bool has_peers = false;
    absl::Duration still_for;
    v1::WaitHistory history;
    absl::Duration cpu_time;
    std::string lingering_exception;
  };
  struct OpenProbe {
    v1::Probe probe;
    // The names of the tasks that have yet to be read, by slot.
    std::map<int, std::string> unread;
    StacksMerger merger;
    EventLoop::Subscription timer;
  };

  OptionalThread& ThreadOf(int slot) { return threads_[slot % threads_.size()]; }
  void ScheduleSample(int slot, absl::Duration delay);
  void OnSampled(int slot, const Sampled& sampled);
  void ReadStacks(int64_t id);
  void OnStacks(int64_t id, int slot, v1::Stacks stacks);
  void Answer(int64_t id);

  EventLoop& loop_;
  const Callbacks callbacks_;
  std::minstd_rand random_{static_cast<uint32_t>(absl::ToUnixNanos(MonotonicNow()))};
  std::map<int, Watched> tasks_;
  std::map<int64_t, OpenProbe> probes_;
  SourceLines sources_;
  std::array<OptionalThread, 8> threads_;
};

}  // namespace muster
