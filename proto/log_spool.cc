#include "proto/log_spool.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/random_id.h"
#include "base/status.h"
#include "proto/limits.h"

namespace muster {

absl::Status LogSpool::Push(const v1::LogChunk& chunk) {
  if (!file_) {
    // Not O_TMPFILE, which NFS and some overlays lack.
    const std::string path = absl::StrCat(directory_, "/muster-spool-", RandomId(8));
    ASSIGN_OR_RETURN(file_, LogFile::Open(path, O_RDWR | O_CREAT | O_EXCL));
    unlink(path.c_str());
  }
  if (RoomForLogs(file_->fd(), file_->end()) < std::ssize(chunk.data()) + LogFile::kOverhead) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the disk of ", directory_, " is nearly full"));
  }
  file_->Stage(chunk);
  return file_->Commit();
}

std::optional<v1::LogChunk> LogSpool::Pop() {
  const int64_t start = next_;
  std::optional<v1::LogChunk> chunk;
  while (!chunk && !empty()) {
    LogRecord record;
    if (!file_->ReadHead(next_, record).ok()) {
      next_ = file_->FindRecordAfter(next_);
      continue;
    }
    next_ = record.next;
    if (file_->ReadData(record).ok()) chunk = std::move(record.chunk);
  }
  if (empty() && next_ > LogFile::kStart) {
    next_ = LogFile::kStart;
    file_->Truncate(next_).IgnoreError();
  } else if (next_ / kMiB > start / kMiB) {
    // A queue that never empties would fill the disk with what it has sent.
    const int64_t from = start / kMiB * kMiB;
    fallocate(file_->fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from,
              next_ / kMiB * kMiB - from);
  }
  return chunk;
}

}  // namespace muster
