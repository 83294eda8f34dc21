#include "service/storage/event_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "google/protobuf/util/json_util.h"
#include "proto/event.h"
#include "proto/json.h"
#include "proto/log_room.h"
#include "service/storage/stored_event.pb.h"

namespace muster {
namespace {

constexpr int kEventFormatVersion = 1;
// If the disk is so slow that this many of a job's events wait, they make room for newer ones.
constexpr size_t kMaxWaitingEvents = 1 << 15;

absl::StatusOr<std::string> EventLine(const v1::Event& event) {
  StoredEvent line;
  line.set_version(kEventFormatVersion);
  line.set_text(DescribeEvent(event));
  *line.mutable_event() = event;
  return MessageJson(line, /*indented=*/false);
}

absl::StatusOr<std::string> GapLine(int omitted) {
  if (omitted == 0) return "";
  StoredEvent line;
  line.set_version(kEventFormatVersion);
  line.set_text(Plural(omitted, "event") + " omitted");
  line.set_omitted(omitted);
  return MessageJson(line, /*indented=*/false);
}

// Returns how many events the lines stand for, with those that their gaps count.
int CountEvents(absl::string_view lines) {
  int count = 0;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    StoredEvent gap;
    const bool is_gap = absl::StrContains(line, "\"omitted\":") &&
                        google::protobuf::util::JsonStringToMessage(std::string(line), &gap).ok();
    count += is_gap && gap.has_omitted() ? gap.omitted() : 1;
  }
  return count;
}

// Keeps the whole lines within the first and the last `keep` bytes, with a gap line between them.
absl::StatusOr<std::string> CutOutMiddle(absl::string_view lines, size_t keep) {
  const size_t head_size = lines.rfind('\n', keep) + 1;
  const size_t tail_start = lines.find('\n', lines.size() - keep) + 1;
  ASSIGN_OR_RETURN(const std::string gap,
                   GapLine(CountEvents(lines.substr(head_size, tail_start - head_size))));
  return absl::StrCat(lines.substr(0, head_size), gap, lines.substr(tail_start));
}

// Appends all of the lines, or none.
absl::Status AppendLines(const std::string& path, absl::string_view lines, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDWR | O_CREAT | O_APPEND));
  const int64_t size = lseek(file.get(), 0, SEEK_END);
  const std::string directory = path.substr(0, path.rfind('/'));
  if (RoomForLogs(SpaceLimitsOf(file.get(), directory), size) < std::ssize(lines)) {
    return absl::ResourceExhaustedError("the disk or quota is nearly full");
  }
  // A crash may have left the last line unfinished.
  char last = '\n';
  if (size > 0 && pread(file.get(), &last, 1, size - 1) < 0) return ErrnoError("cannot read");
  if (last == '\n' && size + std::ssize(lines) <= max_bytes) {
    absl::Status written = WriteAll(file.get(), lines);
    if (!written.ok() && ftruncate(file.get(), size) != 0) return ErrnoError("cannot write");
    return written;
  }
  ASSIGN_OR_RETURN(std::string whole, ReadFile(path));
  whole.resize(whole.rfind('\n') + 1);
  absl::StrAppend(&whole, lines);
  if (std::ssize(whole) > max_bytes) {
    ASSIGN_OR_RETURN(whole, CutOutMiddle(whole, max_bytes / 4));
  }
  return ReplaceFile(path, whole);
}

}  // namespace

void EventStore::Append(const v1::Event& event) {
  const MutexLock lock(mutex_);
  Batch& batch = waiting_[event.job_id()];
  if (batch.events.empty()) thread_.Post([this, id = event.job_id()] { WriteBatch(id); });
  if (batch.events.size() == kMaxWaitingEvents) {
    batch.dropped += static_cast<int>(batch.events.size());
    batch.events.clear();
  }
  batch.events.push_back(event);
}

void EventStore::WriteBatch(const std::string& job_id) {
  Batch batch;
  {
    const MutexLock lock(mutex_);
    batch = std::move(waiting_.extract(job_id).mapped());
  }
  const std::string path = state_.JobFile(job_id, "events");
  const absl::Status written = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(std::string lines, GapLine(batch.dropped));
    for (const v1::Event& event : batch.events) {
      ASSIGN_OR_RETURN(const std::string line, EventLine(event));
      lines += line;
    }
    RETURN_IF_ERROR(MakeDirectories(state_.JobDir(job_id)));
    return AppendLines(path, lines, max_file_bytes_);
  }();
  if (written.ok()) return;
  LOG_IF(WARNING, batch.dropped == 0)
      << "events are not being stored in " << path << ": " << written.message();
  // No later event will come to carry the count.
  if (batch.events.back().has_job_ended()) return;
  const MutexLock lock(mutex_);
  waiting_[job_id].dropped += batch.dropped + static_cast<int>(batch.events.size());
}

}  // namespace muster
