#include "service/storage/work_thread.h"

namespace muster {

WorkThread::~WorkThread() {
  {
    const absl::MutexLock lock(&mutex_);
    ending_ = true;
  }
  if (thread_.joinable()) thread_.join();
}

void WorkThread::Add(std::function<void()> work) {
  const absl::MutexLock lock(&mutex_);
  ++unfinished_;
  queue_.push_back(std::move(work));
  if (!thread_.joinable()) thread_ = std::thread(&WorkThread::Run, this);
}

void WorkThread::Wait() {
  const absl::MutexLock lock(&mutex_, absl::Condition(this, &WorkThread::IsIdle));
}

void WorkThread::Run() {
  while (true) {
    std::function<void()> work;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &WorkThread::HasNews));
      if (queue_.empty()) return;
      work = std::move(queue_.front());
      queue_.pop_front();
    }
    work();
    const absl::MutexLock lock(&mutex_);
    --unfinished_;
  }
}

}  // namespace muster
