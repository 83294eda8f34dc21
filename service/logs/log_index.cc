#include "service/logs/log_index.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "proto/limits.h"
#include "proto/tasks.h"

// The saved index is itself a file of chunks. The first one's data is
// "STREAMS DATA_BYTES LAST_SERIAL DAMAGED". One follows for each stream, with the
// position of its last record in the log as its serial.

namespace muster {
namespace {

std::optional<LogIndex> ReadSavedIndex(const std::string& path, LogFile& log) {
  absl::StatusOr<LogFile> file = LogFile::Open(path, O_RDONLY);
  LogRecord record;
  if (!file.ok() || !file->ReadHead(LogFile::kStart, record).ok() || !file->ReadData(record).ok()) {
    return std::nullopt;
  }
  LogIndex index;
  int64_t count = 0;
  const std::vector<absl::string_view> words = absl::StrSplit(record.chunk.data(), ' ');
  if (words.size() != 4 || !absl::SimpleAtoi(words[0], &count) ||
      !absl::SimpleAtoi(words[1], &index.data_bytes) ||
      !absl::SimpleAtoi(words[2], &index.last_serial) ||
      !absl::SimpleAtob(words[3], &index.damaged)) {
    return std::nullopt;
  }
  int64_t last_position = 0;
  for (; count > 0; --count) {
    if (!file->ReadHead(record.next, record).ok()) return std::nullopt;
    const StreamEnd end = {record.links.serial, record.chunk.offset(), record.chunk.end()};
    index.streams.emplace_hint(index.streams.end(), StreamKey(record.chunk),
                               StreamInfo{record.chunk.host(), end, end});
    last_position = std::max(last_position, end.position);
  }
  // The log may have been cut short or replaced since.
  if (!log.ReadHead(last_position, record).ok() || record.links.serial != index.last_serial) {
    return std::nullopt;
  }
  index.end = index.saved_end = record.next;
  return index;
}

}  // namespace

v1::LogChunk ChunkAt(const StreamKey& key, const std::string& host, const StreamEnd& end) {
  v1::LogChunk chunk;
  chunk.set_attempt(key.attempt);
  *chunk.mutable_task() = MakeTaskId(key.role, key.index);
  chunk.set_stream(key.stream);
  chunk.set_host(host);
  chunk.set_offset(end.offset);
  chunk.set_end(end.closed);
  return chunk;
}

absl::StatusOr<LogIndex> LogIndex::Load(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) return LogIndex();
  ASSIGN_OR_RETURN(LogFile log, LogFile::Open(path, O_RDONLY));
  // Without a usable copy, the loop below reads the whole log.
  LogIndex index = ReadSavedIndex(PathBeside(path), log).value_or(LogIndex());
  LogRecord record;
  while (index.end < log.end()) {
    const absl::Status status = log.ReadHead(index.end, record);
    if (status.ok()) {
      index.Add(record);
      continue;
    }
    const int64_t next = log.FindRecordAfter(index.end);
    if (next == log.end() && absl::IsOutOfRange(status)) break;  // The last write was torn.
    index.damaged = true;
    index.end = next;
  }
  for (auto& [key, stream] : index.streams) stream.received = stream.stored;
  return index;
}

void LogIndex::Add(const LogRecord& record) {
  StreamInfo& stream = streams[StreamKey(record.chunk)];
  stream.host = record.chunk.host();
  stream.stored = {record.position, record.chunk.offset() + record.data_size, record.chunk.end()};
  end = record.next;
  last_serial = record.links.serial;
  data_bytes += record.data_size;
  ++unsaved_records;
}

bool LogIndex::WorthSaving(bool complete) const {
  if (complete) return unsaved_records > 256;
  // Saving costs a record for each stream, so many streams make it rarer.
  return unsaved_records > 2 * std::ssize(streams) &&
         (unsaved_records > 4096 || end - saved_end > 256 * kMiB);
}

absl::Status LogIndex::Save(const std::string& log_path) {
  unsaved_records = 0;
  saved_end = end;
  const std::string path = PathBeside(log_path);
  const std::string draft = path + ".new";
  ASSIGN_OR_RETURN(LogFile file, LogFile::Open(draft, O_RDWR | O_CREAT | O_TRUNC));
  const auto is_stored = [](const auto& entry) { return entry.second.stored.position != 0; };
  v1::LogChunk totals;
  totals.set_data(absl::StrCat(std::count_if(streams.begin(), streams.end(), is_stored), " ",
                               data_bytes, " ", last_serial, " ", damaged ? 1 : 0));
  file.Stage(totals);
  for (const auto& entry : streams) {
    const StreamInfo& stream = entry.second;
    if (!is_stored(entry)) continue;
    file.Stage(ChunkAt(entry.first, stream.host, stream.stored),
               {.serial = stream.stored.position});
  }
  absl::Status status = file.Commit();
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) {
    status = ErrnoError("cannot write ", path);
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace muster
