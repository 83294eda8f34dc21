#include "service/rpc/call_queue.h"

#include <pthread.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/diagnostics.h"

namespace muster {
namespace {

// gRPC has one thread at a time wait for the sockets, so more than this would gain little.
constexpr unsigned kMostThreadPairs = 4;
// A poller keeps an event this long at most, so that the loop's wake-up serves many.
constexpr absl::Duration kLongestBatching = absl::Milliseconds(10);
// A poller notices within this time that it is no longer wanted.
constexpr absl::Duration kPollerCheckInterval = absl::Milliseconds(100);

}  // namespace

gpr_timespec GrpcDeadlineIn(absl::Duration wait) {
  if (wait <= absl::ZeroDuration()) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  if (wait == absl::InfiniteDuration()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const int64_t micros = absl::ToInt64Microseconds(std::min(wait, absl::Hours(24))) + 1;
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(micros, GPR_TIMESPAN));
}

CallQueue::CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue, MayBatch may_batch)
    : queue_(std::move(queue)), may_batch_(std::move(may_batch)) {}

CallQueue::~CallQueue() {
  uses_io_threads_ = false;
  threads_.clear();
  queue_->Shutdown();
  for (Event event; queue_->Next(&event.tag, &event.ok);) {
  }
}

std::optional<CallQueue::Event> CallQueue::Poll(absl::Duration timeout) {
  Event event;
  const auto result = queue_->AsyncNext(&event.tag, &event.ok, GrpcDeadlineIn(timeout));
  if (result != grpc::CompletionQueue::GOT_EVENT) return std::nullopt;
  return event;
}

std::optional<CallQueue::Event> CallQueue::Next(absl::Duration timeout) {
  if (taken_.empty()) {
    if (!awaits_pollers_) return Poll(timeout);
    const MutexLock lock(mutex_);
    if (handed_over_.empty() && pollers_ > 0 && timeout > absl::ZeroDuration()) {
      changed_.Wait(mutex_, timeout);
    }
    taken_.swap(handed_over_);
    awaits_pollers_ = pollers_ > 0;
    if (taken_.empty()) return std::nullopt;
  }
  const Event event = taken_.front();
  taken_.pop_front();
  return event;
}

void CallQueue::RunPoller() {
  pthread_setname_np(pthread_self(), "server-poller");
  std::vector<Event> batch;
  while (uses_io_threads_) {
    std::optional<Event> event = Poll(kPollerCheckInterval);
    if (!event.has_value()) continue;
    const absl::Time end = MonotonicNow() + kLongestBatching;
    while (event.has_value()) {
      batch.push_back(*event);
      const absl::Duration left = end - MonotonicNow();
      if (left <= absl::ZeroDuration() || !may_batch_(event->tag)) break;
      event = Poll(left);
    }
    {
      const MutexLock lock(mutex_);
      handed_over_.insert(handed_over_.end(), batch.begin(), batch.end());
    }
    changed_.NotifyAll();
    batch.clear();
  }
  // The thread stays, for the next time that the server grows.
  pthread_setname_np(pthread_self(), "server-idle");
  const MutexLock lock(mutex_);
  --pollers_;
  changed_.NotifyAll();
}

void CallQueue::Start(CallId call, std::function<void()> operation) {
  if (uses_io_threads_) {
    threads_[call % threads_.size()].operations.push_back(std::move(operation));
  } else {
    operation();
  }
}

void CallQueue::Flush() {
  for (ThreadPair& pair : threads_) {
    if (pair.operations.empty()) continue;
    pair.starter.Post([operations = std::move(pair.operations)] {
      for (const std::function<void()>& operation : operations) operation();
    });
    pair.operations.clear();
  }
}

void CallQueue::UseIoThreads(bool use) {
  if (use == uses_io_threads_ || cannot_start_threads_) return;
  if (!use) {
    VLOG(1) << "the loop's thread does its own I/O again";
    uses_io_threads_ = false;
    // A call's next operation must not overtake one that a starter has yet to begin.
    Flush();
    for (ThreadPair& pair : threads_) pair.starter.Drain();
    return;
  }
  if (awaits_pollers_) return;  // The last pollers have yet to end.
  if (threads_.empty()) {
    const unsigned cores = std::thread::hardware_concurrency();
    threads_ = std::vector<ThreadPair>(std::clamp(cores / 2, 1U, kMostThreadPairs));
  }
  cannot_start_threads_ = !std::ranges::all_of(
      threads_, [](ThreadPair& pair) { return pair.starter.TryStart() && pair.poller.TryStart(); });
  if (cannot_start_threads_) {
    LOG(WARNING)
        << "cannot start the I/O threads, so one thread serves all hosts; raise 'ulimit -u'";
    return;
  }
  VLOG(1) << "I/O threads take over the connections";
  uses_io_threads_ = true;
  awaits_pollers_ = true;
  const MutexLock lock(mutex_);
  pollers_ = static_cast<int>(threads_.size());
  for (ThreadPair& pair : threads_) {
    pair.starter.Post([] { pthread_setname_np(pthread_self(), "server-starter"); });
    pair.poller.Post([this] { RunPoller(); });
  }
}

}  // namespace muster
