#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/mutex.h"
#include "proto/log_file.h"
#include "proto/log_request.h"
#include "service/logs/log_index.h"
#include "service/logs/overflow_buffer.h"

namespace muster {

// One job's output: a file, its index, and a buffer in memory for what cannot be stored. Every
// record has a serial that rises through both, which is how readers keep their place while records
// move from memory to the file.
//
// One thread writes, with Append(), End() and Remove(), and any thread may read. No lock that a
// reader takes is held across a write to the disk.
class JobLog {
 public:
  struct Options {
    std::string path;
    // The job is new, so there is no file to load.
    bool fresh = false;
    bool ended = false;
    std::function<void(std::string text)> notify;
    OverflowBuffer::SharedRoom overflow_room;
  };
  struct Snapshot {
    // The version changes whenever a reader may have something to do.
    int64_t version = 0;
    int64_t file_end = LogFile::kStart;
    int64_t last_serial = 0;
    // Some records are in memory.
    bool has_overflow = false;
    bool damaged = false;
    bool ended = false;
    bool removed = false;
  };
  struct LastRecord {
    StreamKey key;
    int64_t position;
  };
  using Selector = std::function<bool(const StreamKey& key, const std::string& host)>;

  explicit JobLog(Options options);

  // `limit` is the most bytes of output that the job may store, or 0 for no limit.
  void Append(v1::UploadLogsRequest request, int64_t limit);
  void End();
  void Remove();

  // Reads the file's index on the first call, and returns the same result on later ones.
  absl::Status Load();
  Snapshot TakeSnapshot() const;
  // Adds the last record of each selected stream, with a task's streams together. Returns whether
  // those are all the streams.
  bool LastRecords(const Selector& selects, bool with_memory,
                   std::vector<LastRecord>& last_records) const;
  // See OverflowBuffer::Find().
  bool FindInMemory(int64_t serial, bool with_data, LogRecord& record) const;
  // Calls `wake` once the version differs from `version`, which may be now.
  void Await(const void* waiter, int64_t version, std::function<void()> wake);
  void CancelAwait(const void* waiter);
  const std::string& path() const { return options_.path; }

 private:
  // Turns chunks into records, without the bytes that the log has already.
  std::vector<LogRecord> DropDuplicates(v1::UploadLogsRequest request);
  int64_t NextSerial();
  // Splits the record in which the limit falls. Returns how many records lie below the limit.
  size_t CutAtLimit(std::vector<LogRecord>& records, int64_t limit);
  // Writes all of the records or none. `spare` is the number of bytes that must then still be free.
  absl::Status Store(std::span<LogRecord> records, int64_t spare);
  absl::StatusOr<LogFile> OpenToAppend(int64_t bytes);
  // Moves the records in memory to the file, if there is room again.
  void StoreOverflow(int64_t spare);
  void KeepInMemory(std::span<LogRecord> records, absl::string_view reason);
  // Makes a change under the lock, and wakes the waiters.
  void Publish(const std::function<void()>& change);

  const Options options_;
  std::once_flag load_once_;
  absl::Status load_status_;

  // Only the writing thread uses these.
  int64_t serial_ = 0;
  bool over_limit_ = false;
  bool notified_ = false;

  mutable Mutex mutex_;
  absl::flat_hash_map<const void*, std::function<void()>> waiters_ ABSL_GUARDED_BY(mutex_);
  // Readers use these under the lock. The writing thread changes them under it too, but reads them
  // without it while it writes to the disk, which ABSL_GUARDED_BY cannot express.
  LogIndex index_;
  OverflowBuffer overflow_{options_.overflow_room};
  Snapshot state_;
};

}  // namespace muster
