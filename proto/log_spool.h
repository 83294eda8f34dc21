#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "muster/v1/logs.pb.h"
#include "proto/log_file.h"

namespace muster {

// An agent's queue of chunks on disk, for output that the server cannot take yet. The file is made
// by the first Push(), has no name, and gives back the space of what has been popped. Not
// thread-safe.
class LogSpool {
 public:
  explicit LogSpool(std::string directory) : directory_(std::move(directory)) {}

  // Fails with RESOURCE_EXHAUSTED at the floor of free space. After any error the chunk is not
  // queued, and a later call may succeed.
  absl::Status Push(const v1::LogChunk& chunk);
  // Returns the oldest chunk, or nothing if the queue is empty. A damaged chunk is skipped, and the
  // server sees the gap from the offsets.
  std::optional<v1::LogChunk> Pop();
  bool empty() const { return !file_ || next_ == file_->end(); }

 private:
  std::string directory_;
  std::optional<LogFile> file_;
  int64_t next_ = LogFile::kStart;
};

}  // namespace muster
