#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace muster {

// Runs functions in order on a thread that the first Post() starts. Thread-safe.
class WorkQueue {
 public:
  // Runs what is queued first.
  ~WorkQueue();

  void Post(std::function<void()> work);
  // Blocks until all that was posted is done.
  void Drain();

 private:
  void Run();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> queue_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace muster
