#include "proto/log_spool.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/status.h"
#include "proto/limits.h"
#include "proto/log_room.h"

namespace muster {

absl::Status LogSpool::Push(const v1::LogChunk& chunk) {
  if (!file_) {
    // O_TMPFILE would be simpler, but NFS and some overlays lack it.
    const std::string path = absl::StrCat(directory_, "/muster-spool-", RandomId(8));
    ASSIGN_OR_RETURN(file_, LogFile::Open(path, O_RDWR | O_CREAT | O_EXCL));
    unlink(path.c_str());
  }
  if (RoomForLogs(SpaceLimitsOf(file_->fd(), directory_), file_->end()) <
      std::ssize(chunk.data()) + LogFile::kOverhead) {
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
    absl::Status read = file_->ReadHead(next_, record);
    next_ = read.ok() ? record.next : file_->FindRecordAfter(next_);
    if (read.ok()) read = file_->ReadData(record);
    if (read.ok()) chunk = std::move(record.chunk);
    LOG_IF_ERROR(Annotate(read, "skipping spooled output"));
  }
  if (empty() && next_ > LogFile::kStart) {
    next_ = LogFile::kStart;
    LOG_IF_ERROR(file_->Truncate(next_));
  } else if (next_ / kMiB > start / kMiB) {
    // A queue that never empties would fill the disk with what it has sent. If the file system
    // cannot punch holes, the space comes back only when the queue is empty.
    const int64_t from = start / kMiB * kMiB;
    fallocate(file_->fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from,
              next_ / kMiB * kMiB - from);
  }
  return chunk;
}

}  // namespace muster
