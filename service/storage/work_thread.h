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

 private:
  void Run();
  bool HasNews() const { return ending_ || !queue_.empty(); }

  absl::Mutex mutex_;
  std::deque<std::function<void()>> queue_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace muster
