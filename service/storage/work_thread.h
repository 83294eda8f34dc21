#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"

namespace muster {

// Does work in order, away from the caller's thread. The thread starts with the
// first piece of work, and the destructor waits for the last.
class WorkThread {
 public:
  ~WorkThread();

  void Add(std::function<void()> work);
  // Returns once all that was added is done.
  void Wait();

 private:
  void Run();
  bool HasNews() const { return ending_ || !queue_.empty(); }
  bool IsIdle() const { return unfinished_ == 0; }

  absl::Mutex mutex_;
  std::deque<std::function<void()>> queue_;
  int unfinished_ = 0;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace muster
