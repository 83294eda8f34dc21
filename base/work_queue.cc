#include "base/work_queue.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <future>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/clock.h"

namespace muster {
namespace {

constexpr absl::Duration kThreadStartTimeout = absl::Minutes(1);
constexpr absl::Duration kThreadRetryInterval = absl::Milliseconds(20);

// Starts a thread that has the signal mask of a work queue from its first instruction on. Returns
// nothing if a limit does not allow it.
std::optional<std::thread> TryStartThread(std::function<void()> body) {
  // Signals are for the process's event loop. With SIGXFSZ blocked, a file that reaches
  // `ulimit -f` is a failed write and not the death of the process.
  sigset_t all;
  sigfillset(&all);
  // A thread that blocks SIGTTOU may write to a terminal from the background despite `stty tostop`.
  sigdelset(&all, SIGTTOU);
  sigset_t own;
  pthread_sigmask(SIG_BLOCK, &all, &own);
  std::optional<std::thread> thread;
  try {
    thread.emplace(std::move(body));
  } catch (const std::system_error&) {
    thread.reset();
  }
  pthread_sigmask(SIG_SETMASK, &own, nullptr);
  return thread;
}

// Holds threads that wait for something to run. It lives until the process exits. Thread-safe.
class ThreadReserve {
 public:
  static ThreadReserve& Get() {
    static auto* const reserve = new ThreadReserve;
    return *reserve;
  }

  void Fill(int count) {
    waits_for_limit_ = true;
    for (int i = 0; i < count; ++i) {
      std::promise<std::function<void()>> body;
      std::optional<std::thread> thread =
          TryStartThread([given = body.get_future().share()] { given.get()(); });
      if (!thread) return;
      const MutexLock lock(mutex_);
      spares_.push_back({*std::move(thread), std::move(body)});
    }
  }

  std::thread Start(const std::function<void()>& body) {
    std::optional<std::thread> thread = TakeSpare(body);
    const absl::Time give_up_at = MonotonicNow() + kThreadStartTimeout;
    if (!thread) thread = TryStartThread(body);
    while (!thread && waits_for_limit_ && MonotonicNow() < give_up_at) {
      absl::SleepFor(kThreadRetryInterval);
      thread = TryStartThread(body);
    }
    // ExplainThreadShortage() turns this into a message for the user.
    if (!thread) throw std::system_error(EAGAIN, std::generic_category());
    return *std::move(thread);
  }

 private:
  struct Spare {
    std::thread thread;
    std::promise<std::function<void()>> body;
  };

  std::optional<std::thread> TakeSpare(const std::function<void()>& body) {
    const MutexLock lock(mutex_);
    if (spares_.empty()) return std::nullopt;
    Spare spare = std::move(spares_.back());
    spares_.pop_back();
    spare.body.set_value(body);
    return std::move(spare.thread);
  }

  std::atomic<bool> waits_for_limit_ = false;
  Mutex mutex_;
  std::vector<Spare> spares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void ReserveThreads(int count) { ThreadReserve::Get().Fill(count); }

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
  if (!closing_ && !thread_.joinable()) thread_ = ThreadReserve::Get().Start([this] { Run(); });
  changed_.NotifyAll();
}

bool WorkQueue::TryStart() {
  const MutexLock lock(mutex_);
  if (!thread_.joinable()) thread_ = TryStartThread([this] { Run(); }).value_or(std::thread());
  return thread_.joinable();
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
