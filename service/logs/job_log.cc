#include "service/logs/job_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

// Storing goes on only when this much more than the tail fits, so that a disk
// which hovers at the floor is not tried with every chunk.
constexpr int64_t kRoomToResume = 256 * kKiB;
// The marks that close a log may go below the floor.
constexpr int64_t kBelowTheFloor = -kGiB;

// Cuts off the first `count` bytes.
void DropFront(v1::LogChunk& chunk, int64_t count) {
  chunk.mutable_data()->erase(0, count);
  chunk.set_offset(chunk.offset() + count);
}

StreamTip TipAfter(const v1::LogChunk& chunk, int64_t position) {
  return {position, chunk.offset() + std::ssize(chunk.data()), chunk.end()};
}

// The tips as a batch moves them, before it is published.
using DraftTips = absl::flat_hash_map<StreamKey, StreamTip>;

StreamTip& DraftTip(DraftTips& tips, const v1::LogChunk& chunk, const LogIndex& index,
                    StreamTip Track::*which) {
  const auto [entry, first] = tips.try_emplace(StreamKey(chunk));
  if (!first) return entry->second;
  const auto track = index.tracks.find(entry->first);
  if (track != index.tracks.end()) entry->second = track->second.*which;
  return entry->second;
}

}  // namespace

JobLog::JobLog(Options options) : options_(std::move(options)), blank_(options_.fresh) {
  now_.ended = options_.ended;
}

absl::Status JobLog::Load() {
  std::call_once(load_once_, [this] {
    if (options_.fresh || path().empty()) return;
    absl::StatusOr<LogIndex> index = LogIndex::Load(path());
    load_status_ = index.status();
    if (!index.ok()) return;
    const std::lock_guard lock(mutex_);
    index_ = *std::move(index);
    serial_ = index_.last_serial;
  });
  return load_status_;
}

void JobLog::Append(v1::UploadLogsRequest request, int64_t limit) {
  if (now_.removed) return;
  Load().IgnoreError();  // OpenToAppend() reports it.
  std::vector<LogRecord> records = Admit(std::move(request));
  Resume(kRoomToResume);
  const size_t below_limit = CutAtLimit(records, limit);
  for (LogRecord& record : records) record.links.serial = NextSerial();
  const std::span<LogRecord> storable = std::span(records).first(below_limit);
  if (!tail_.empty()) {
    Hold(storable, "");
  } else if (const absl::Status status = Store(storable, 0); !status.ok()) {
    Hold(storable, status.message());
  }
  if (below_limit < records.size()) {
    over_limit_ = true;
    Hold(std::span(records).subspan(below_limit),
         absl::StrCat("the job has reached its --log-limit of ", HumanBytes(limit)));
  }
}

std::vector<LogRecord> JobLog::Admit(v1::UploadLogsRequest request) {
  std::vector<LogRecord> records;
  DraftTips tips;
  for (v1::LogChunk& chunk : *request.mutable_chunks()) {
    StreamTip& tip = DraftTip(tips, chunk, index_, &Track::received);
    const int64_t news = chunk.offset() + std::ssize(chunk.data()) - tip.offset;
    if (news < 0 || (news == 0 && (tip.closed || !chunk.end()))) continue;
    if (chunk.offset() < tip.offset) DropFront(chunk, tip.offset - chunk.offset());
    chunk.set_host(request.host());
    tip = TipAfter(chunk, 0);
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
  int64_t room = std::max<int64_t>(limit - index_.data_bytes - tail_.bytes(), 0);
  for (auto record = records.begin(); record != records.end(); ++record) {
    if (std::ssize(record->chunk.data()) <= room) {
      room -= std::ssize(record->chunk.data());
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
  if (path().empty()) return absl::UnavailableError("there is no state directory to write to");
  if (index_.end == LogFile::kStart) {
    RETURN_IF_ERROR(MakeDirectories(std::filesystem::path(path()).parent_path()));
  }
  ASSIGN_OR_RETURN(LogFile file, LogFile::Open(path(), O_RDWR | O_CREAT));
  if (file.end() < index_.end) {
    return absl::DataLossError(absl::StrCat(path(), " was deleted or cut short"));
  }
  if (file.end() > index_.end) RETURN_IF_ERROR(file.Truncate(index_.end));
  if (RoomForLogs(file.fd(), file.end()) < bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the disk of ", path(), " is nearly full, and the rest is left to the job"));
  }
  return file;
}

absl::Status JobLog::Store(std::span<LogRecord> records, int64_t spare) {
  if (records.empty()) return absl::OkStatus();
  int64_t bytes = spare;
  for (LogRecord& record : records) {
    record.data_size = std::ssize(record.chunk.data());
    bytes += record.data_size + LogFile::kOverhead;
  }
  ASSIGN_OR_RETURN(LogFile file, OpenToAppend(bytes));
  DraftTips tips;
  for (LogRecord& record : records) {
    StreamTip& tip = DraftTip(tips, record.chunk, index_, &Track::stored);
    record.chunk.set_dropped(record.chunk.offset() - tip.offset);
    record.links.previous = tip.position;
    record.position = file.Stage(record.chunk, record.links);
    tip = TipAfter(record.chunk, record.position);
  }
  RETURN_IF_ERROR(Annotate(file.Commit(), path()));
  Publish([&] {
    for (const LogRecord& record : records) index_.Add(record);
    for (const auto& [key, tip] : tips) index_.tracks[key].received = tip;
    index_.end = file.end();
  });
  if (index_.WorthSaving(/*complete=*/false)) index_.Save(path()).IgnoreError();
  return absl::OkStatus();
}

void JobLog::Resume(int64_t spare) {
  if (tail_.empty() || over_limit_ || now_.ended || !OpenToAppend(tail_.bytes() + spare).ok()) {
    return;
  }
  std::vector<LogRecord> records;
  LogRecord record;
  while (tail_.Find(record.links.serial + 1, /*with_data=*/true, record)) records.push_back(record);
  if (Store(records, spare).ok()) Publish([this] { tail_.Clear(); });
}

void JobLog::Hold(std::span<LogRecord> records, absl::string_view reason) {
  if (records.empty()) return;
  Publish([&] {
    for (LogRecord& record : records) {
      Track& track = index_.tracks[StreamKey(record.chunk)];
      track.host = record.chunk.host();
      record.chunk.set_dropped(record.chunk.offset() - track.received.offset);
      record.links.previous = track.received.position;
      track.received = TipAfter(record.chunk, kInMemory + record.links.serial);
      tail_.Add(std::move(record.chunk), record.links, track.stored);
    }
  });
  if (std::exchange(notified_, true) || !options_.notify) return;
  options_.notify(absl::StrCat("output is not being stored: ", reason,
                               ". The job goes on, and viewers still see its newest output"));
}

void JobLog::End() {
  if (now_.removed || now_.ended) return;
  Load().IgnoreError();
  Resume(0);
  std::vector<LogRecord> marks;
  for (const auto& [key, track] : index_.tracks) {
    if (track.stored.closed && track.stored.offset == track.received.offset) continue;
    marks.push_back({.links = {.serial = NextSerial()},
                     .chunk = ChunkAt(key, track.host, {0, track.received.offset, true})});
    marks.back().chunk.set_time(ToSeconds(absl::Now()));
  }
  if (const absl::Status status = Store(marks, kBelowTheFloor); !status.ok()) {
    Hold(marks, status.message());
  }
  if (index_.WorthSaving(/*complete=*/true)) index_.Save(path()).IgnoreError();
  Publish([this] { now_.ended = true; });
}

void JobLog::Remove() {
  Publish([this] {
    now_.removed = true;
    tail_.Clear();
  });
  if (blank() || path().empty()) return;
  unlink(LogIndex::PathBeside(path()).c_str());
  unlink(path().c_str());
}

void JobLog::Publish(const std::function<void()>& change) {
  std::unique_lock lock(mutex_);
  change();
  ++now_.version;
  const auto waiters = std::exchange(waiters_, {});
  lock.unlock();
  for (const auto& [waiter, wake] : waiters) wake();
}

JobLog::Snapshot JobLog::Now() const {
  const std::lock_guard lock(mutex_);
  Snapshot snapshot = now_;
  snapshot.file_end = index_.end;
  snapshot.last_serial = std::max(index_.last_serial, tail_.last_serial());
  snapshot.holding = !tail_.empty();
  snapshot.damaged = index_.damaged;
  return snapshot;
}

bool JobLog::Heads(const Selector& selects, bool with_memory, std::vector<Head>& heads) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, track] : index_.tracks) {
    if (!selects(key, track.host)) continue;
    const int64_t newest = track.received.position;
    const bool usable = newest < kInMemory || (with_memory && tail_.Has(newest));
    heads.push_back({key, usable ? newest : track.stored.position});
  }
  return heads.size() == index_.tracks.size();
}

bool JobLog::FindInMemory(int64_t serial, bool with_data, LogRecord& record) const {
  const std::lock_guard lock(mutex_);
  return tail_.Find(serial, with_data, record);
}

void JobLog::Await(const void* waiter, int64_t version, std::function<void()> wake) {
  std::unique_lock lock(mutex_);
  if (version == now_.version) {
    waiters_[waiter] = std::move(wake);
    return;
  }
  lock.unlock();
  wake();
}

void JobLog::CancelAwait(const void* waiter) {
  const std::lock_guard lock(mutex_);
  waiters_.erase(waiter);
}

}  // namespace muster
