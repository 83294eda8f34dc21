// One job's output: a file, its index, and a tail in memory for what cannot be
// stored. Every record has a serial that rises through both, which is how readers
// keep their place while records move from memory to the file.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "proto/log_file.h"
#include "proto/log_request.h"
#include "service/logs/log_index.h"
#include "service/logs/memory_tail.h"

namespace muster {

// One thread writes, with Append(), End() and Remove(). Any may read. No lock
// that a reader takes is held across a write to the disk.
class JobLog {
 public:
  struct Options {
    // Empty: memory only.
    std::string path;
    // The job is new, so there is no file to load.
    bool fresh = false;
    bool ended = false;
    std::function<void(std::string text)> notify;
  };
  struct Snapshot {
    // Changes whenever a reader may have something to do.
    int64_t version = 0;
    int64_t file_end = LogFile::kStart;
    int64_t last_serial = 0;
    // Some records are in memory.
    bool holding = false;
    bool damaged = false;
    bool ended = false;
    bool removed = false;
  };
  struct Head {
    StreamKey key;
    int64_t position;
  };
  using Selector = std::function<bool(const StreamKey& key, const std::string& host)>;

  explicit JobLog(Options options);

  // The job is new and nothing has been queued for it. No method then touches the
  // disk, so the store needs no thread. Call Touch() before queueing an append.
  bool blank() const { return blank_; }
  void Touch() { blank_ = false; }

  // `limit` is the most bytes of output to store, or 0.
  void Append(v1::UploadLogsRequest request, int64_t limit);
  void End();
  void Remove();

  // Reads the file's index, the first time.
  absl::Status Load();
  Snapshot Now() const;
  // The last record of each selected stream, a task's streams together. Returns
  // whether those are all the streams.
  bool Heads(const Selector& selects, bool with_memory, std::vector<Head>& heads) const;
  // As MemoryTail::Find().
  bool FindInMemory(int64_t serial, bool with_data, LogRecord& record) const;
  // Calls `wake` once the version differs from `version`, which may be now.
  void Await(const void* waiter, int64_t version, std::function<void()> wake);
  void CancelAwait(const void* waiter);
  const std::string& path() const { return options_.path; }

 private:
  // Trims what the log has already.
  std::vector<LogRecord> Admit(v1::UploadLogsRequest request);
  int64_t NextSerial();
  // Splits the record in which the limit falls. Returns how many lie below it.
  size_t CutAtLimit(std::vector<LogRecord>& records, int64_t limit);
  // Writes all of them or none. `spare` is the room that must be left over.
  absl::Status Store(std::span<LogRecord> records, int64_t spare);
  absl::StatusOr<LogFile> OpenToAppend(int64_t bytes);
  // Moves the tail to the file, if there is room again.
  void Resume(int64_t spare);
  void Hold(std::span<LogRecord> records, absl::string_view reason);
  void Publish(const std::function<void()>& change);

  const Options options_;
  std::atomic<bool> blank_;
  std::once_flag load_once_;
  absl::Status load_status_;

  // Only for the writing thread.
  int64_t serial_ = 0;
  bool over_limit_ = false;
  bool notified_ = false;

  // The writing thread changes these under the lock, and reads them without it.
  mutable std::mutex mutex_;
  LogIndex index_;
  MemoryTail tail_;
  Snapshot now_;
  absl::flat_hash_map<const void*, std::function<void()>> waiters_;
};

}  // namespace muster
