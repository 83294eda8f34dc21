// Output that waits for a reader, in bounded memory.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "muster/v1/logs.pb.h"
#include "proto/limits.h"
#include "proto/log_spool.h"

namespace muster {

using Chunks = google::protobuf::RepeatedPtrField<v1::LogChunk>;

// A queue of chunks between one producer, which never blocks, and one consumer. A
// producer that outruns the consumer finds it full() for a moment. If that lasts,
// the chunks move to disk, and from then on at once until the consumer is back. If
// the disk has no room, the oldest in memory are dropped, and later chunks say so.
class Backlog {
 public:
  struct Limits {
    int64_t memory = 8 * kMiB;
    // It is not full() for longer than this and the time that the disk takes.
    double patience_s = 1;
  };

  // `on_room` is called, on any thread, when it stops being full().
  Backlog(std::string spool_directory, Limits limits, std::function<void()> on_room);
  ~Backlog();

  bool full() const;
  // Takes the chunk even when full().
  void Push(v1::LogChunk chunk);

  // Blocks for the oldest chunks, and takes them until they reach `bytes`. Returns
  // none if the queue is empty and Interrupt() was called since the last such time.
  Chunks Pop(int64_t bytes);
  void Interrupt();

 private:
  struct Held {
    v1::LogChunk chunk;
    double since = 0;
  };

  bool IsFull() const { return bytes_ >= limits_.memory; }
  Held TakeOldest();
  void PutBack(Held held);
  void SpillWhenStuck();
  bool SpillOldest();
  void DropOldest();

  const Limits limits_;
  const std::function<void()> on_room_;

  // Taken first. What is on disk is older than what is in memory.
  std::mutex spool_mutex_;
  LogSpool spool_;

  mutable std::mutex mutex_;
  std::condition_variable readable_;
  std::condition_variable filled_;
  std::deque<Held> memory_;
  int64_t bytes_ = 0;
  bool spooled_ = false;
  // The consumer has taken nothing since the last spill, so waiting for it is no use.
  bool stuck_ = false;
  bool interrupted_ = false;
  bool closing_ = false;
  std::thread spiller_;
};

}  // namespace muster
