#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "base/mutex.h"

namespace muster {

// Runs functions one after another on a thread of its own, which the first Post() starts. Use it
// for work that may block, and EventLoop::Post() to hand the result back. Thread-safe.
//
// The thread has every signal but SIGTTOU blocked, and so has any thread that the work starts.
class WorkQueue {
 public:
  // Runs what is still queued, and joins the thread. Interrupt work that may block for ever first.
  ~WorkQueue();

  // If the thread cannot be started, this ends the process, but see ReserveThreads().
  void Post(std::function<void()> work);
  // Starts the thread unless it runs, without using a reserved one. Returns whether it runs. Call
  // it before Post() for work that the process can do without.
  [[nodiscard]] bool TryStart();
  // Blocks until everything that was posted before this call is done. Returns false if `timeout`
  // passes first.
  bool Drain(absl::Duration timeout = absl::InfiniteDuration());

 private:
  void Run();

  Mutex mutex_;
  CondVar changed_;
  // The first entry stays here while it runs.
  std::deque<std::function<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  uint64_t finished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

// Starts up to `count` threads now, for the work queues that are first used later. Tasks share the
// limit on processes with Muster, and may have used it up by then. Once the reserve is spent,
// Post() waits up to a minute for the limit to allow a thread. The process must not fork
// afterwards, except to exec.
void ReserveThreads(int count);

}  // namespace muster
