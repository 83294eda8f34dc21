#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "base/event_loop.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "client/agent/output/backlog.h"

namespace muster {

// Shows the agent's user its notices and its tasks' output. A terminal or a pipe may block for
// ever, so each of the two is written on a thread of its own. Call the methods on the loop's
// thread. Before destroying it, call EndEcho(), and Abandon() unless it is idle().
class Console {
 public:
  using Hook = std::function<void(const std::string&)>;

  // Without `echo`, it shows no output of tasks. `loop` must outlive it.
  Console(EventLoop& loop, bool echo, std::string spool_directory)
      : loop_(loop), echo_(echo), backlog_(std::move(spool_directory), {}) {}

  // Hooks are called in order. This does nothing if the hook is empty or very many calls wait.
  void Call(const Hook& hook, std::string text);

  void Echo(const v1::LogChunk& chunk);
  bool full() const { return backlog_.full(); }
  // Says that no more output will come.
  void EndEcho() { backlog_.Interrupt(); }

  // Whether everything has been shown. The loop is woken when this becomes true.
  bool idle() const { return unfinished_ == 0; }
  // Returns why the output could not be written, unless its reader has merely gone.
  absl::Status echo_status();
  // Discards what has not been shown, and interrupts blocked writes to stdout and stderr.
  void Abandon();

 private:
  void Post(WorkQueue& queue, std::function<void()> work);

  EventLoop& loop_;
  const bool echo_;
  bool echo_started_ = false;
  Backlog backlog_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> abandoned_ = false;
  Mutex mutex_;
  absl::Status echo_status_ ABSL_GUARDED_BY(mutex_);
  WorkQueue hook_thread_;
  WorkQueue echo_thread_;
};

}  // namespace muster
