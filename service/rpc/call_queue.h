// Internal to the call loop.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "grpcpp/completion_queue.h"
#include "service/core/effects.h"

namespace muster {

// Returns the deadline that lies `wait` from now, on gRPC's monotonic clock.
gpr_timespec GrpcDeadlineIn(absl::Duration wait);

// The server's one completion queue, and the I/O threads that serve it for a large server. Only the
// loop's thread calls it.
//
// gRPC reads, decrypts, encrypts and writes on whichever thread polls the queue or starts an
// operation. A small server leaves all that to the loop's thread, since each hand-over costs a
// wake-up. With I/O threads, pollers pass the events to the loop in batches, and starters begin the
// operations that it gives them. Either way, only the loop's thread handles an event.
class CallQueue {
 public:
  struct Event {
    void* tag = nullptr;
    bool ok = false;
  };
  // Returns whether a poller may keep the event with this tag for a few milliseconds, to add others
  // to its batch. It is called on the poller's thread.
  using MayBatch = std::function<bool(void* tag)>;

  CallQueue(std::unique_ptr<grpc::ServerCompletionQueue> queue, MayBatch may_batch);
  // Shuts the queue down, and drops its last events. Shut the server down first.
  ~CallQueue();

  grpc::ServerCompletionQueue* get() const { return queue_.get(); }
  // Returns nothing if no event comes in time. It may also do so sooner.
  std::optional<Event> Next(absl::Duration timeout);

  // Begins an operation: at once, or with I/O threads after the next Flush(). The operations of one
  // call begin in the order in which they were given.
  void Start(CallId call, std::function<void()> operation);
  void Flush();

  // Turns the I/O threads on or off. They stay off for good if they cannot be started.
  void UseIoThreads(bool use);
  bool uses_io_threads() const { return uses_io_threads_; }

 private:
  struct ThreadPair {
    // The operations that wait for Flush().
    std::vector<std::function<void()>> operations;
    WorkQueue starter;
    WorkQueue poller;
  };

  std::optional<Event> Poll(absl::Duration timeout);
  void RunPoller();

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  const MayBatch may_batch_;
  std::atomic<bool> uses_io_threads_ = false;
  bool cannot_start_threads_ = false;
  // Events may still come from pollers, so the loop's thread does not poll.
  bool awaits_pollers_ = false;
  // The events that the loop's thread has taken from `handed_over_`.
  std::deque<Event> taken_;

  Mutex mutex_;
  CondVar changed_;
  std::deque<Event> handed_over_ ABSL_GUARDED_BY(mutex_);
  int pollers_ ABSL_GUARDED_BY(mutex_) = 0;

  std::vector<ThreadPair> threads_;
};

}  // namespace muster
