#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "proto/log_file.h"
#include "service/logs/log_index.h"

namespace muster {

// A record in memory has the position kInMemory + serial, so that a stream's
// chain of records can run from memory into the file.
inline constexpr int64_t kInMemory = int64_t{1} << 62;

// Keeps the newest chunks of a job whose output cannot be stored, for its viewers. Once it is full,
// a new record pushes the oldest out. Not thread-safe.
class OverflowBuffer {
 public:
  // How many more bytes the buffers of all of a server's jobs may take. While it is negative, a
  // buffer keeps little more than its newest record.
  using SharedRoom = std::shared_ptr<std::atomic<int64_t>>;

  explicit OverflowBuffer(SharedRoom room) : room_(std::move(room)) {}
  OverflowBuffer(const OverflowBuffer&) = delete;
  OverflowBuffer& operator=(const OverflowBuffer&) = delete;
  ~OverflowBuffer() { Clear(); }

  // `stored` is where the stream ends in the file. Once the record before this one
  // has been pushed out, this one links there, with all between as dropped.
  void Add(v1::LogChunk chunk, LogLinks links, StreamEnd stored);
  void Clear();

  // Copies the first record whose serial is at least `serial`, if there is one.
  bool Find(int64_t serial, bool with_data, LogRecord& record) const;
  bool Has(int64_t position) const {
    return !empty() && position >= kInMemory + entries_.front().links.serial;
  }
  int64_t last_serial() const { return empty() ? 0 : entries_.back().links.serial; }
  bool empty() const { return entries_.empty(); }
  // Returns what the records would take in the file, at most.
  int64_t bytes() const { return bytes_; }

 private:
  struct Entry {
    v1::LogChunk chunk;
    LogLinks links;
    StreamEnd stored;
  };

  void Count(int64_t bytes);

  const SharedRoom room_;
  std::deque<Entry> entries_;
  int64_t bytes_ = 0;
};

}  // namespace muster
