#include "service/logs/log_scan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A response of this size stays in the CPU cache on its way to the socket.
constexpr int64_t kResponseBytes = 512 * kKiB;

}  // namespace

absl::StatusOr<std::unique_ptr<LogScan>> LogScan::Make(const v1::JobStatus& job,
                                                       v1::ReadLogsRequest request) {
  std::unique_ptr<LogScan> scan(new LogScan);
  Cursor& cursor = scan->cursor_;
  if (request.cursor().empty()) {
    RETURN_IF_ERROR(CheckSelectors(request, job));
    cursor.attempt = request.attempt() + (request.attempt() < 0 ? job.attempt() + 1 : 0);
  } else {
    const std::vector<absl::string_view> words = absl::StrSplit(request.cursor(), ' ');
    const std::array fields = {&cursor.until, &cursor.position, &cursor.serial, &cursor.pieces,
                               &cursor.attempt};
    const auto parse = [](absl::string_view word, int64_t* field) {
      return absl::SimpleAtoi(word, field) && *field >= 0 && *field < kInMemory;
    };
    if (!std::equal(words.begin(), words.end(), fields.begin(), fields.end(), parse)) {
      return InvalidArgument("cursor: not one that a response gave");
    }
  }
  if (request.tail() < 0) return InvalidArgument("tail: must not be negative");
  if (request.has_attempt()) request.set_attempt(static_cast<int>(cursor.attempt));
  if (!request.grep().empty()) {
    ASSIGN_OR_RETURN(scan->query_.filter, LineFilter::Make(request.grep()));
  }
  // What an ended job has only in memory stays there only a while, for the sake of followers.
  scan->with_memory_ = request.follow() || job.phase() != v1::JobStatus::ENDED;
  scan->job_id_ = job.id();
  scan->query_.request = std::move(request);
  return scan;
}

absl::StatusOr<LogScan::Turn> LogScan::TakeTurn(JobLog& log) {
  ASSIGN_OR_RETURN(LogView view, LogView::Open(log, with_memory_));
  const JobLog::Snapshot& snapshot = view.snapshot();
  const bool follow = query_.request.follow();
  Turn turn;
  if (!begun_) {
    begun_ = true;
    Begin(view);
    // The plan's last records may be newer than this view, so it starts in the next turn.
    planning_ = plan_.has_value();
  } else if (planning_) {
    planning_ = !plan_->Advance(view);
  }
  for (int64_t bytes = 0; !planning_ && bytes < kResponseBytes && !view.budget_exhausted();) {
    if (selected_) {
      bytes += Send(view, turn.response) + LogFile::kOverhead;
    } else if (!Next(view, record_)) {
      // Records that have moved from memory to the file are in the next view.
      turn.response.set_end(follow ? snapshot.ended
                                   : log.TakeSnapshot().file_end == snapshot.file_end);
      turn.caught_up_at = snapshot.version;
      break;
    } else if (!follow && record_.links.serial > cursor_.until) {
      turn.response.set_end(true);
      break;
    } else {
      selected_ = Select(view);
      if (!selected_) AdvanceCursor();
    }
  }
  turn.response.set_job_id(job_id_);
  turn.response.set_cursor(absl::StrCat(cursor_.until, " ", cursor_.position, " ", cursor_.serial,
                                        " ", cursor_.pieces, " ", cursor_.attempt));
  for (const std::string& warning : view.warnings()) turn.response.add_warnings(warning);
  return turn;
}

void LogScan::Begin(LogView& view) {
  const v1::ReadLogsRequest& request = query_.request;
  const JobLog::Snapshot& snapshot = view.snapshot();
  if (cursor_.until < 0) cursor_.until = snapshot.last_serial;
  // After a power cut the file may be shorter than it was.
  cursor_.position = std::clamp(cursor_.position, LogFile::kStart, snapshot.file_end);
  std::vector<JobLog::LastRecord> last_records;
  const bool all = view.LastRecords(
      [&](const StreamKey& key, const std::string& host) { return query_.Selects(key, host); },
      last_records);
  if (query_.filter && (!request.follow() || snapshot.ended)) {
    for (const JobLog::LastRecord& last : last_records) query_.final_records.insert(last.position);
  }
  const bool narrow = (!all || request.since() > 0) && !snapshot.damaged;
  if (cursor_.serial < cursor_.until && (request.has_tail() || narrow)) {
    plan_.emplace(query_, snapshot, std::move(last_records), cursor_.until);
  }
}

bool LogScan::Next(LogView& view, LogRecord& record) {
  if (plan_) cursor_.position = plan_->Skip(cursor_.position);
  const bool in_file = view.ReadHeadFrom(cursor_.position, record);
  if (!view.snapshot().has_overflow) return in_file;
  LogRecord held;
  if (!view.NextInMemory(cursor_.serial, held)) return in_file;
  if (!in_file || held.links.serial < record.links.serial) record = std::move(held);
  return true;
}

bool LogScan::Select(LogView& view) {
  v1::LogChunk& chunk = record_.chunk;
  const StreamKey key(chunk);
  // This reader may have had the record while it was in memory.
  if (record_.links.serial <= cursor_.serial || !query_.Selects(key, chunk.host())) return false;
  size_t skip = 0;
  if (query_.request.has_tail() && record_.links.serial <= cursor_.until) {
    const ReadPlan::Start* start = plan_->StartOf(key);
    if (start == nullptr || record_.links.serial < start->serial) return false;
    if (record_.links.serial == start->serial) skip = start->skip;
  }
  const bool too_old = chunk.time() < query_.request.since();
  const bool as_stored = query_.request.accept_compressed() && !query_.filter && skip == 0;
  if (!too_old && !(as_stored ? view.ReadStoredData(record_) : view.ReadData(record_))) {
    return false;
  }

  // The gap is what this reader has missed, which may be less than the file lacks,
  // or more if a record was damaged.
  const auto [known, first] = offsets_.try_emplace(key);
  const int64_t gap = first ? chunk.dropped() : chunk.offset() - known->second;
  known->second = chunk.offset() + record_.data_size;
  if (too_old) return false;
  pieces_ = query_.Grep(view, record_);
  chunk.set_dropped(std::max<int64_t>(gap, 0));
  if (skip > 0) {
    skip = std::min(skip, chunk.data().size());
    chunk.mutable_data()->erase(0, skip);
    chunk.set_offset(chunk.offset() + static_cast<int64_t>(skip));
    chunk.set_dropped(0);
    pieces_.clear();
  }
  return !chunk.data().empty() || chunk.dropped() > 0 || chunk.end();
}

int64_t LogScan::Send(LogView& view, v1::ReadLogsResponse& response) {
  if (cursor_.pieces < std::ssize(pieces_)) {
    const LinePiece& piece = pieces_[cursor_.pieces++];
    LogRecord earlier;
    if (!view.ReadHead(piece.position, earlier) || !view.ReadData(earlier)) return 0;
    earlier.chunk.mutable_data()->erase(0, piece.from);
    earlier.chunk.set_offset(earlier.chunk.offset() + static_cast<int64_t>(piece.from));
    earlier.chunk.set_dropped(0);
    *response.add_chunks() = std::move(earlier.chunk);
  } else {
    *response.add_chunks() = std::move(record_.chunk);
    AdvanceCursor();
  }
  return OutputSize(*response.chunks().rbegin());
}

void LogScan::AdvanceCursor() {
  if (record_.position < kInMemory) cursor_.position = record_.next;
  if (record_.links.serial > cursor_.serial) {
    cursor_.serial = record_.links.serial;
    cursor_.pieces = 0;
  }
  selected_ = false;
}

}  // namespace muster
