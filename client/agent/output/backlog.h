#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "base/work_queue.h"
#include "muster/v1/logs.pb.h"
#include "proto/limits.h"
#include "proto/log_spool.h"

namespace muster {

using Chunks = google::protobuf::RepeatedPtrField<v1::LogChunk>;

// A queue of output in bounded memory, between one producer, which never blocks, and one consumer.
//
// A producer that outruns the consumer finds it full() for a moment. If that lasts, the chunks move
// to disk, and from then on they do so at once until the consumer is back. If the disk has no room,
// the oldest chunks in memory are dropped, and later chunks say so. Thread-safe.
class Backlog {
 public:
  struct Limits {
    int64_t memory_bytes = 8 * kMiB;
    // It is not full() for longer than this and the time that the disk takes.
    absl::Duration spill_after = absl::Seconds(1);
  };

  Backlog(std::string spool_directory, Limits limits)
      : limits_(limits), spool_(std::move(spool_directory)) {}
  ~Backlog();

  bool full() const;
  // Takes the chunk even when full().
  void Push(v1::LogChunk chunk);

  // Blocks for the oldest chunks, and takes them until they reach `bytes`. Returns
  // none if the queue is empty and Interrupt() was called since the last such time.
  Chunks Pop(int64_t bytes);
  void Interrupt();

 private:
  struct Queued {
    v1::LogChunk chunk;
    absl::Time since;
  };

  bool IsFull() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return bytes_ >= limits_.memory_bytes;
  }
  bool AwaitChunks();
  Queued TakeOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PutBack(Queued queued) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t AwaitSpill();
  bool SpillOldest();
  void DropOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits limits_;

  // What is on disk is older than what is in memory.
  Mutex spool_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  LogSpool spool_ ABSL_GUARDED_BY(spool_mutex_);

  mutable Mutex mutex_;
  CondVar readable_;
  CondVar filled_;
  std::deque<Queued> memory_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool spooled_ ABSL_GUARDED_BY(mutex_) = false;
  // The consumer has taken nothing since the last spill, so waiting for it is no use.
  bool consumer_stuck_ ABSL_GUARDED_BY(mutex_) = false;
  bool interrupted_ ABSL_GUARDED_BY(mutex_) = false;
  bool spiller_started_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  WorkQueue spiller_;
};

}  // namespace muster
