#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace muster {

// Does work that may block, in order, on a thread that starts with the first of it.
// That thread is never joined, so the worker must live until the process exits.
class Worker {
 public:
  // Thread-safe.
  void Post(std::function<void()> work);
  // Blocks until all that was posted is done.
  void Drain();

 private:
  [[noreturn]] void Work();

  std::mutex mutex_;
  std::condition_variable changed_;
  // Work stays here until it is done.
  std::deque<std::function<void()>> queue_;
  bool started_ = false;
};

}  // namespace muster
