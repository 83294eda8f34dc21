#include "base/work_queue.h"

#include <pthread.h>

#include <csignal>
#include <utility>

#include "base/clock.h"

namespace muster {

WorkQueue::~WorkQueue() {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
  }
  changed_.NotifyAll();
  if (thread_.joinable()) thread_.join();
}

void WorkQueue::Post(std::function<void()> work) {
  const MutexLock lock(mutex_);
  queue_.push_back(std::move(work));
  if (!closing_ && !thread_.joinable()) thread_ = std::thread(&WorkQueue::Run, this);
  changed_.NotifyAll();
}

bool WorkQueue::Drain(absl::Duration timeout) {
  const absl::Time deadline = MonotonicNow() + timeout;
  const MutexLock lock(mutex_);
  const uint64_t posted = finished_ + queue_.size();
  while (finished_ < posted && MonotonicNow() < deadline) {
    changed_.Wait(mutex_, deadline - MonotonicNow());
  }
  return finished_ >= posted;
}

void WorkQueue::Run() {
  // Signals are for the process's event loop. With SIGXFSZ blocked, a file that reaches
  // `ulimit -f` is a failed write and not the death of the process.
  sigset_t all;
  sigfillset(&all);
  // A thread that blocks SIGTTOU may write to a terminal from the background despite `stty tostop`.
  sigdelset(&all, SIGTTOU);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  const MutexLock lock(mutex_);
  while (!queue_.empty() || !closing_) {
    if (queue_.empty()) {
      changed_.Wait(mutex_);
      continue;
    }
    std::function<void()> work = std::move(queue_.front());
    mutex_.Unlock();
    work();
    work = nullptr;  // What it captured may post more work from a destructor.
    mutex_.Lock();
    queue_.pop_front();
    ++finished_;
    changed_.NotifyAll();
  }
}

}  // namespace muster
