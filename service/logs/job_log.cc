#include "service/logs/job_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/units.h"
#include "proto/compression/log_compression.h"
#include "proto/limits.h"
#include "proto/log_room.h"

namespace muster {
namespace {

// Storing goes on only when this much more than the records in memory fits, so that a disk which
// hovers at the floor of free space is not tried with every chunk.
constexpr int64_t kRoomToResume = 256 * kKiB;
// The records that close a log may go below the floor of free space.
constexpr int64_t kIgnoreFloor = -kGiB;

// Cuts off the first `count` bytes of a chunk that is not compressed.
void DropFront(v1::LogChunk& chunk, int64_t count) {
  chunk.mutable_data()->erase(0, count);
  chunk.set_offset(chunk.offset() + count);
}

StreamEnd EndAfter(const v1::LogChunk& chunk, int64_t position) {
  return {position, chunk.offset() + OutputSize(chunk), chunk.end()};
}

// Where the streams end after the records of a batch, which is not published yet.
using PendingEnds = absl::flat_hash_map<StreamKey, StreamEnd>;

StreamEnd& PendingEnd(PendingEnds& ends, const v1::LogChunk& chunk, const LogIndex& index,
                      StreamEnd StreamInfo::*which) {
  const auto [entry, first] = ends.try_emplace(StreamKey(chunk));
  if (!first) return entry->second;
  const auto stream = index.streams.find(entry->first);
  if (stream != index.streams.end()) entry->second = stream->second.*which;
  return entry->second;
}

}  // namespace

JobLog::JobLog(Options options) : options_(std::move(options)) { state_.ended = options_.ended; }

absl::Status JobLog::Load() {
  std::call_once(load_once_, [this] {
    if (options_.fresh) return;
    absl::StatusOr<LogIndex> index = LogIndex::Load(path());
    load_status_ = index.status();
    if (!index.ok()) return;
    const MutexLock lock(mutex_);
    index_ = *std::move(index);
    serial_ = index_.last_serial;
  });
  return load_status_;
}

void JobLog::Append(v1::UploadLogsRequest request, int64_t limit) {
  if (state_.removed) return;
  Load().IgnoreError();  // OpenToAppend() reports it.
  std::vector<LogRecord> records = DropDuplicates(std::move(request));
  StoreOverflow(kRoomToResume);
  const size_t below_limit = CutAtLimit(records, limit);
  for (LogRecord& record : records) record.links.serial = NextSerial();
  const std::span<LogRecord> storable = std::span(records).first(below_limit);
  if (!overflow_.empty()) {
    KeepInMemory(storable, "");
  } else if (const absl::Status status = Store(storable, 0); !status.ok()) {
    KeepInMemory(storable, status.message());
  }
  if (below_limit < records.size()) {
    over_limit_ = true;
    KeepInMemory(std::span(records).subspan(below_limit),
                 absl::StrCat("the job has reached its --log-limit of ", HumanBytes(limit)));
  }
}

std::vector<LogRecord> JobLog::DropDuplicates(v1::UploadLogsRequest request) {
  std::vector<LogRecord> records;
  PendingEnds ends;
  for (v1::LogChunk& chunk : *request.mutable_chunks()) {
    StreamEnd& end = PendingEnd(ends, chunk, index_, &StreamInfo::received);
    const int64_t new_bytes = chunk.offset() + OutputSize(chunk) - end.offset;
    if (new_bytes < 0 || (new_bytes == 0 && (end.closed || !chunk.end()))) continue;
    if (chunk.offset() < end.offset) LOG_IF_ERROR(DecompressChunk(chunk));
    if (chunk.offset() < end.offset) DropFront(chunk, end.offset - chunk.offset());
    chunk.set_host(request.host());
    end = EndAfter(chunk, 0);
    records.push_back({.chunk = std::move(chunk)});
  }
  return records;
}

// The clock keeps serials rising across a restart that loses those in memory.
int64_t JobLog::NextSerial() {
  serial_ = std::max(serial_ + 1, absl::ToUnixMicros(absl::Now()));
  return serial_;
}

size_t JobLog::CutAtLimit(std::vector<LogRecord>& records, int64_t limit) {
  if (limit == 0) return records.size();
  if (over_limit_) return 0;
  int64_t room = std::max<int64_t>(limit - index_.data_bytes - overflow_.bytes(), 0);
  for (auto record = records.begin(); record != records.end(); ++record) {
    if (OutputSize(record->chunk) > room) LOG_IF_ERROR(DecompressChunk(record->chunk));
    if (OutputSize(record->chunk) <= room) {
      room -= OutputSize(record->chunk);
      continue;
    }
    if (room > 0) {
      LogRecord rest = *record;
      DropFront(rest.chunk, room);
      record->chunk.mutable_data()->resize(room);
      record->chunk.set_end(false);
      record = records.insert(record + 1, std::move(rest));
    }
    return record - records.begin();
  }
  return records.size();
}

absl::StatusOr<LogFile> JobLog::OpenToAppend(int64_t bytes) {
  RETURN_IF_ERROR(load_status_);
  const std::string directory = std::filesystem::path(path()).parent_path();
  if (index_.end == LogFile::kStart) RETURN_IF_ERROR(MakeDirectories(directory));
  ASSIGN_OR_RETURN(LogFile file, LogFile::Open(path(), O_RDWR | O_CREAT));
  if (file.end() < index_.end) {
    return absl::DataLossError(absl::StrCat(path(), " was deleted or cut short"));
  }
  if (file.end() > index_.end) RETURN_IF_ERROR(file.Truncate(index_.end));
  if (RoomForLogs(SpaceLimitsOf(file.fd(), directory), file.end()) < bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the disk or quota of ", path(),
        " is nearly full, and the space that remains is kept for the job's own files"));
  }
  return file;
}

absl::Status JobLog::Store(std::span<LogRecord> records, int64_t spare) {
  if (records.empty()) return absl::OkStatus();
  int64_t bytes = spare;
  for (LogRecord& record : records) {
    record.data_size = OutputSize(record.chunk);
    bytes += std::ssize(record.chunk.data()) + LogFile::kOverhead;
  }
  ASSIGN_OR_RETURN(LogFile file, OpenToAppend(bytes));
  PendingEnds ends;
  for (LogRecord& record : records) {
    StreamEnd& end = PendingEnd(ends, record.chunk, index_, &StreamInfo::stored);
    record.chunk.set_dropped(record.chunk.offset() - end.offset);
    record.links.previous = end.position;
    record.position = file.Stage(record.chunk, record.links);
    end = EndAfter(record.chunk, record.position);
  }
  RETURN_IF_ERROR(Annotate(file.Commit(), path()));
  Publish([&] {
    for (const LogRecord& record : records) index_.Add(record);
    for (const auto& [key, end] : ends) index_.streams[key].received = end;
    index_.end = file.end();
  });
  if (index_.WorthSaving(/*complete=*/false)) LOG_IF_ERROR(index_.Save(path()));
  return absl::OkStatus();
}

void JobLog::StoreOverflow(int64_t spare) {
  if (overflow_.empty() || over_limit_ || state_.ended ||
      !OpenToAppend(overflow_.bytes() + spare).ok()) {
    return;
  }
  std::vector<LogRecord> records;
  LogRecord record;
  while (overflow_.Find(record.links.serial + 1, /*with_data=*/true, record)) {
    records.push_back(record);
  }
  if (!Store(records, spare).ok()) return;  // They stay in memory, of which the user was told.
  LOG(INFO) << "output is being stored in " << path() << " again";
  Publish([this] { overflow_.Clear(); });
}

void JobLog::KeepInMemory(std::span<LogRecord> records, absl::string_view reason) {
  if (records.empty()) return;
  Publish([&] {
    for (LogRecord& record : records) {
      StreamInfo& stream = index_.streams[StreamKey(record.chunk)];
      stream.host = record.chunk.host();
      record.chunk.set_dropped(record.chunk.offset() - stream.received.offset);
      record.links.previous = stream.received.position;
      stream.received = EndAfter(record.chunk, kInMemory + record.links.serial);
      overflow_.Add(std::move(record.chunk), record.links, stream.stored);
    }
  });
  if (notified_) return;
  notified_ = true;
  options_.notify(absl::StrCat("output is not being stored: ", reason,
                               ". The job goes on, and viewers still see its newest output"));
}

void JobLog::End() {
  if (state_.removed || state_.ended) return;
  Load().IgnoreError();  // OpenToAppend() reports it.
  StoreOverflow(0);
  std::vector<LogRecord> marks;
  for (const auto& [key, stream] : index_.streams) {
    if (stream.stored.closed && stream.stored.offset == stream.received.offset) continue;
    marks.push_back({.links = {.serial = NextSerial()},
                     .chunk = ChunkAt(key, stream.host, {0, stream.received.offset, true})});
    marks.back().chunk.set_time(ToSeconds(absl::Now()));
  }
  if (const absl::Status status = Store(marks, kIgnoreFloor); !status.ok()) {
    KeepInMemory(marks, status.message());
  }
  if (index_.WorthSaving(/*complete=*/true)) LOG_IF_ERROR(index_.Save(path()));
  Publish([this] { state_.ended = true; });
}

void JobLog::Remove() {
  Publish([this] {
    state_.removed = true;
    overflow_.Clear();
  });
  // Either may not exist. The removal of the directory reports any other error.
  unlink(LogIndex::PathBeside(path()).c_str());
  unlink(path().c_str());
}

void JobLog::Publish(const std::function<void()>& change) {
  decltype(waiters_) waiters;
  {
    const MutexLock lock(mutex_);
    change();
    ++state_.version;
    waiters.swap(waiters_);
  }
  for (const auto& [waiter, wake] : waiters) wake();
}

JobLog::Snapshot JobLog::TakeSnapshot() const {
  const MutexLock lock(mutex_);
  Snapshot snapshot = state_;
  snapshot.file_end = index_.end;
  snapshot.last_serial = std::max(index_.last_serial, overflow_.last_serial());
  snapshot.has_overflow = !overflow_.empty();
  snapshot.damaged = index_.damaged;
  return snapshot;
}

bool JobLog::LastRecords(const Selector& selects, bool with_memory,
                         std::vector<LastRecord>& last_records) const {
  const MutexLock lock(mutex_);
  for (const auto& [key, stream] : index_.streams) {
    if (!selects(key, stream.host)) continue;
    const int64_t newest = stream.received.position;
    const bool usable = newest < kInMemory || (with_memory && overflow_.Has(newest));
    last_records.push_back({key, usable ? newest : stream.stored.position});
  }
  return last_records.size() == index_.streams.size();
}

bool JobLog::FindInMemory(int64_t serial, bool with_data, LogRecord& record) const {
  const MutexLock lock(mutex_);
  return overflow_.Find(serial, with_data, record);
}

void JobLog::Await(const void* waiter, int64_t version, std::function<void()> wake) {
  {
    const MutexLock lock(mutex_);
    if (version == state_.version) {
      waiters_[waiter] = std::move(wake);
      return;
    }
  }
  wake();
}

void JobLog::CancelAwait(const void* waiter) {
  const MutexLock lock(mutex_);
  waiters_.erase(waiter);
}

}  // namespace muster
