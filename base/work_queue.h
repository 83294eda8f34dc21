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

  void Post(std::function<void()> work);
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

}  // namespace muster
