#include "service/logs/log_view.h"

#include <fcntl.h>

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "proto/compression/log_compression.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The budget is in bytes read, and a head costs about as much as this many.
constexpr int64_t kCostOfHead = 2 * kKiB;
constexpr int64_t kBudgetPerTurn = 8 * kMiB;

}  // namespace

absl::StatusOr<LogView> LogView::Open(JobLog& log, bool with_memory) {
  RETURN_IF_ERROR(log.Load());
  LogView view(log, log.TakeSnapshot());
  if (view.snapshot_.removed) return absl::NotFoundError("the job was removed");
  view.snapshot_.has_overflow &= with_memory;
  if (view.snapshot_.file_end == LogFile::kStart) return view;
  absl::StatusOr<LogFile> file = LogFile::Open(log.path(), O_RDONLY);
  // Descriptors have run out for now, and the client will try again.
  if (absl::IsResourceExhausted(file.status())) {
    return absl::UnavailableError(file.status().message());
  }
  // Someone has deleted the file under a running job, whose newest output is then in memory.
  if (absl::IsNotFound(file.status())) return view;
  RETURN_IF_ERROR(file.status());
  view.file_ = *std::move(file);
  return view;
}

bool LogView::ReadHead(int64_t position, LogRecord& record) {
  spent_ += kCostOfHead;
  if (position < kInMemory) return file_ && file_->ReadHead(position, record).ok();
  return log_->FindInMemory(position - kInMemory, /*with_data=*/false, record) &&
         record.position == position;
}

bool LogView::ReadData(LogRecord& record) {
  if (!ReadStoredData(record)) return false;
  if (DecompressChunk(record.chunk).ok()) return true;
  Warn(record.position);
  return false;
}

bool LogView::ReadStoredData(LogRecord& record) {
  spent_ += record.data_size;
  if (record.position >= kInMemory) {
    LogRecord held;
    if (!log_->FindInMemory(record.links.serial, /*with_data=*/true, held) ||
        held.position != record.position) {
      return false;
    }
    record.chunk.mutable_data()->swap(*held.chunk.mutable_data());
    record.chunk.set_uncompressed_size(held.chunk.uncompressed_size());
    return true;
  }
  if (file_ && file_->ReadData(record).ok()) return true;
  Warn(record.position);
  return false;
}

bool LogView::ReadHeadFrom(int64_t& position, LogRecord& record) {
  while (position < snapshot_.file_end) {
    if (ReadHead(position, record)) return true;
    Warn(position);
    const int64_t next = file_ ? file_->FindRecordAfter(position) : position;
    position = next > position ? std::min(next, snapshot_.file_end) : snapshot_.file_end;
  }
  return false;
}

bool LogView::NextInMemory(int64_t serial, LogRecord& record) const {
  return snapshot_.has_overflow && log_->FindInMemory(serial + 1, /*with_data=*/false, record) &&
         record.links.serial <= snapshot_.last_serial;
}

bool LogView::budget_exhausted() const { return spent_ >= kBudgetPerTurn; }

void LogView::Warn(int64_t position) {
  constexpr size_t kMaxWarnings = 16;
  std::string warning =
      absl::StrCat(Printable(log_->path()),
                   file_ ? absl::StrCat(" is damaged at byte ", position) : " was deleted",
                   "; the output stored there is skipped");
  if (warnings_.size() < kMaxWarnings &&
      std::find(warnings_.begin(), warnings_.end(), warning) == warnings_.end()) {
    warnings_.push_back(std::move(warning));
  }
}

}  // namespace muster
