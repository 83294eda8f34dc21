// The file of log chunks, in which the server keeps a job's output and an agent
// spools its own. docs/formats.md gives the format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// Ties a record to the others. A spool leaves both fields 0.
struct LogLinks {
  // Serials rise through a job's log.
  int64_t serial = 0;
  // The position of the stream's record before this one, or 0.
  int64_t previous = 0;
};

struct LogRecord {
  int64_t position = 0;
  // Where the record after it begins.
  int64_t next = 0;
  LogLinks links;
  // Its `data` is empty until LogFile::ReadData().
  v1::LogChunk chunk;
  // The bytes of output, and the bytes that they take in the file, which are fewer if compressed.
  int64_t data_size = 0;
  int64_t stored_size = 0;
  bool compressed = false;
  uint64_t data_checksum = 0;
};

// Returns how many bytes of output the chunk holds, whether or not it is compressed.
inline int64_t OutputSize(const v1::LogChunk& chunk) {
  return chunk.uncompressed_size() != 0 ? chunk.uncompressed_size() : std::ssize(chunk.data());
}

// Returns a copy of every field but `data` and `uncompressed_size`.
v1::LogChunk WithoutData(const v1::LogChunk& chunk);

// A view of the file up to the size that it had when opened, and of what this
// object appends. Not thread-safe; each thread opens its own.
class LogFile {
 public:
  // The position of the first record.
  static constexpr int64_t kStart = 16;

  // The most that a record adds to its data, for names of usual length.
  static constexpr int64_t kOverhead = 256;

  // `flags` are those of open(2). A file that is empty, or cut off within its signature, has no
  // records. Fails with FAILED_PRECONDITION if the file has a later version.
  static absl::StatusOr<LogFile> Open(const std::string& path, int flags);

  // Returns the position after the last byte, which is at least kStart.
  int64_t end() const { return end_; }
  int fd() const { return fd_.get(); }
  // Removes what lies past `end`.
  absl::Status Truncate(int64_t end);

  // Queues a record, and returns the position that it will have. Its data must
  // stay as it is until Commit().
  int64_t Stage(const v1::LogChunk& chunk, LogLinks links = {});
  // Writes all the queued records, or none.
  absl::Status Commit();

  // Reads a record without its data. Fails with OUT_OF_RANGE if the file ends within it, and with
  // DATA_LOSS if no sound record begins here.
  absl::Status ReadHead(int64_t position, LogRecord& record);
  // Reads the data as it is stored, compressed or not. Fails with DATA_LOSS if it is damaged.
  // `record.next` is still right.
  absl::Status ReadData(LogRecord& record);
  // Returns the first position after `position` at which ReadHead() succeeds, or end().
  int64_t FindRecordAfter(int64_t position);

 private:
  struct Staged {
    std::string head;
    absl::string_view data;
  };

  LogFile(Fd fd, int64_t size, bool is_version_1);
  // Returns up to `size` bytes at `position`, which are valid until the next call.
  absl::string_view Peek(int64_t position, int64_t size);

  Fd fd_;
  bool has_signature_;
  // Version 1 differs only in having no compressed records. Appending raises it to version 2.
  bool is_version_1_;
  int64_t end_;
  std::vector<Staged> staged_;
  int64_t staged_bytes_ = 0;
  // It reads ahead, so that a run of small records costs few system calls.
  std::string buffer_;
  int64_t buffer_start_ = 0;
};

}  // namespace muster
