#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "proto/log_file.h"
#include "proto/log_request.h"

namespace muster {

struct StreamEnd {
  // The position of the stream's last record, or 0.
  int64_t position = 0;
  // The offset after its last byte.
  int64_t offset = 0;
  bool closed = false;
};

struct StreamInfo {
  std::string host;
  // `stored` counts only the file, and `received` also the records in memory.
  StreamEnd stored;
  StreamEnd received;
};

// Says where each stream of a job's log ends. Each record points to its stream's previous one, so
// this is enough to find any stream's tail, and its size depends only on the number of tasks.
//
// A copy is saved beside the log now and then. That is only a cache: loading reads the records
// written since, or all of them if the copy does not match the log.
struct LogIndex {
  // Reads the log at `path`, which need not exist.
  static absl::StatusOr<LogIndex> Load(const std::string& path);
  static std::string PathBeside(const std::string& log_path) { return log_path + ".index"; }

  // Adds the next record of the file.
  void Add(const LogRecord& record);
  // Returns whether so much has been added since Save() that loading would be slow. The threshold
  // is lower for a `complete` log, which will grow no more.
  bool WorthSaving(bool complete) const;
  absl::Status Save(const std::string& log_path);

  std::map<StreamKey, StreamInfo> streams;
  // The position after the last whole record.
  int64_t end = LogFile::kStart;
  int64_t last_serial = 0;
  int64_t data_bytes = 0;
  // A damaged record was skipped, so a stream's chain may lack it.
  bool damaged = false;
  int64_t unsaved_records = 0;
  int64_t saved_end = LogFile::kStart;
};

// Returns a chunk with no data at the end of a stream.
v1::LogChunk ChunkAt(const StreamKey& key, const std::string& host, const StreamEnd& end);

}  // namespace muster
