#include "base/work_queue.h"

#include <pthread.h>

#include <csignal>
#include <future>
#include <memory>
#include <utility>

namespace muster {

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  posted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void WorkQueue::Post(std::function<void()> work) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    if (!closing_ && !thread_.joinable()) thread_ = std::thread(&WorkQueue::Run, this);
  }
  posted_.notify_one();
}

void WorkQueue::Drain() {
  if (const std::lock_guard lock(mutex_); !thread_.joinable()) return;
  const auto reached = std::make_shared<std::promise<void>>();
  const std::future<void> drained = reached->get_future();
  Post([reached] { reached->set_value(); });
  drained.wait();
}

void WorkQueue::Run() {
  // Signals are for the process's own loop. With SIGXFSZ blocked, a file that
  // reaches `ulimit -f` is a failed write and not the server's death.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (true) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

}  // namespace muster
