#include "proto/log_file.h"

#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstddef>
#include <cstring>
#include <limits>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace muster {
namespace {

constexpr absl::string_view kLogSignature = "muster-log 2   \n";
constexpr absl::string_view kVersion1Signature = "muster-log 1   \n";
constexpr absl::string_view kLogFormatName = "muster-log ";
constexpr absl::string_view kRecordMagic = "\x89LOG";
constexpr int64_t kMaxLabelBytes = 2 * kKiB;
constexpr int64_t kMinReadAhead = 512;
constexpr int64_t kMaxReadAhead = 64 * kKiB;

// A record is this, then the chunk without its data (the label), then the data.
struct RecordHead {
  char magic[4];
  // This covers the rest of the head and the label. It is seeded with the position, so that a log
  // which a task prints is never taken for records of this one.
  uint32_t checksum;
  uint32_t label_size;
  uint32_t data_size;
  int64_t serial;
  int64_t previous;
  uint64_t data_checksum;
};
constexpr int64_t kHeadSize = sizeof(RecordHead);
static_assert(kHeadSize == 40 && std::endian::native == std::endian::little);
static_assert(kLogSignature.size() == LogFile::kStart);

uint32_t HeadChecksum(absl::string_view head_and_label, int64_t position) {
  head_and_label.remove_prefix(offsetof(RecordHead, label_size));
  return static_cast<uint32_t>(
      XXH3_64bits_withSeed(head_and_label.data(), head_and_label.size(), position));
}

// Reads `size` bytes, or as many as there are before the end or an error.
void ReadAt(int fd, int64_t position, int64_t size, std::string& bytes) {
  bytes.resize(size);
  int64_t done = 0;
  while (done < size) {
    const ssize_t count = pread(fd, bytes.data() + done, size - done, position + done);
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    done += std::max<ssize_t>(count, 0);
  }
  bytes.resize(done);
}

absl::Status WriteAt(int fd, int64_t position, std::span<iovec> parts) {
  while (!parts.empty()) {
    const int batch = static_cast<int>(std::min<size_t>(parts.size(), IOV_MAX));
    const ssize_t written = pwritev(fd, parts.data(), batch, position);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return ErrnoError("cannot write the log");
    position += written;
    size_t rest = written;
    for (; !parts.empty() && rest >= parts[0].iov_len; parts = parts.subspan(1)) {
      rest -= parts[0].iov_len;
    }
    if (rest > 0) {
      parts[0] = {static_cast<char*>(parts[0].iov_base) + rest, parts[0].iov_len - rest};
    }
  }
  return absl::OkStatus();
}

}  // namespace

v1::LogChunk WithoutData(const v1::LogChunk& chunk) {
  v1::LogChunk label;
  label.set_attempt(chunk.attempt());
  *label.mutable_task() = chunk.task();
  label.set_stream(chunk.stream());
  label.set_offset(chunk.offset());
  label.set_time(chunk.time());
  label.set_dropped(chunk.dropped());
  label.set_end(chunk.end());
  label.set_host(chunk.host());
  return label;
}

LogFile::LogFile(Fd fd, int64_t size, bool is_version_1)
    : fd_(std::move(fd)),
      has_signature_(size >= kStart),
      is_version_1_(is_version_1),
      end_(std::max(size, kStart)) {}

absl::StatusOr<LogFile> LogFile::Open(const std::string& path, int flags) {
  ASSIGN_OR_RETURN(Fd fd, OpenFile(path, flags));
  struct stat facts {};
  if (fstat(fd.get(), &facts) != 0) return ErrnoError("cannot read ", path);
  // Any other beginning is damage, which the records' own checksums deal with.
  std::string signature;
  if (facts.st_size >= kStart) ReadAt(fd.get(), 0, kStart, signature);
  const bool is_version_1 = signature == kVersion1Signature;
  if (signature != kLogSignature && !is_version_1 && absl::StartsWith(signature, kLogFormatName)) {
    return absl::FailedPreconditionError(absl::StrCat(
        path, " has the format ", Quoted(absl::StripAsciiWhitespace(signature)),
        ", and this muster reads only versions 1 and 2; use the muster that wrote it"));
  }
  return LogFile(std::move(fd), facts.st_size, is_version_1);
}

absl::Status LogFile::Truncate(int64_t end) {
  end_ = std::min(end_, end);
  buffer_.clear();
  if (ftruncate(fd_.get(), has_signature_ ? end_ : 0) != 0) return ErrnoError("cannot cut the log");
  return absl::OkStatus();
}

int64_t LogFile::Stage(const v1::LogChunk& chunk, LogLinks links) {
  const int64_t position = end_ + staged_bytes_;
  std::string bytes(kHeadSize, '\0');
  v1::LogChunk label = WithoutData(chunk);
  label.set_uncompressed_size(chunk.uncompressed_size());
  label.AppendToString(&bytes);
  RecordHead head = {.label_size = static_cast<uint32_t>(bytes.size() - kHeadSize),
                     .data_size = static_cast<uint32_t>(chunk.data().size()),
                     .serial = links.serial,
                     .previous = links.previous,
                     .data_checksum = XXH3_64bits(chunk.data().data(), chunk.data().size())};
  kRecordMagic.copy(head.magic, sizeof(head.magic));
  std::memcpy(bytes.data(), &head, kHeadSize);
  head.checksum = HeadChecksum(bytes, position);
  std::memcpy(bytes.data(), &head, kHeadSize);
  staged_bytes_ += static_cast<int64_t>(bytes.size() + chunk.data().size());
  staged_.push_back({std::move(bytes), chunk.data()});
  return position;
}

absl::Status LogFile::Commit() {
  std::vector<iovec> parts;
  const auto add = [&](absl::string_view bytes) {
    if (!bytes.empty()) parts.push_back({const_cast<char*>(bytes.data()), bytes.size()});
  };
  absl::Status status;
  if (is_version_1_) {
    add(kLogSignature);
    status = WriteAt(fd_.get(), 0, parts);
    is_version_1_ = !status.ok();
    parts.clear();
  }
  if (!has_signature_) add(kLogSignature);
  for (const Staged& record : staged_) {
    add(record.head);
    add(record.data);
  }
  if (status.ok()) status = WriteAt(fd_.get(), has_signature_ ? end_ : 0, parts);
  if (status.ok()) {
    has_signature_ = true;
    end_ += staged_bytes_;
  } else {
    LOG_IF_ERROR(Truncate(end_));
  }
  staged_.clear();
  staged_bytes_ = 0;
  return status;
}

absl::string_view LogFile::Peek(int64_t position, int64_t size) {
  size = std::clamp<int64_t>(end_ - position, 0, size);
  const auto held = static_cast<int64_t>(buffer_.size());
  if (position < buffer_start_ || position + size > buffer_start_ + held) {
    // Read further ahead for as long as the reads follow each other closely.
    const bool close = position >= buffer_start_ && position <= buffer_start_ + held + 4 * kKiB;
    const int64_t ahead = std::clamp(close ? 2 * held : 0, kMinReadAhead, kMaxReadAhead);
    buffer_start_ = position;
    ReadAt(fd_.get(), position, std::clamp<int64_t>(end_ - position, 0, std::max(size, ahead)),
           buffer_);
  }
  return absl::string_view(buffer_).substr(position - buffer_start_, size);
}

absl::Status LogFile::ReadHead(int64_t position, LogRecord& record) {
  const auto torn = [] { return absl::OutOfRangeError("the log ends within a record"); };
  const auto damaged = [] { return absl::DataLossError("a record is damaged"); };
  if (position < kStart) return damaged();
  if (position > end_ - kHeadSize) return torn();
  absl::string_view bytes = Peek(position, kHeadSize);
  // A read that fails must not pass for the end of the log, or the writer would cut the rest off.
  if (std::ssize(bytes) < kHeadSize) return damaged();
  RecordHead head{};
  std::memcpy(&head, bytes.data(), kHeadSize);
  if (!absl::StartsWith(bytes, kRecordMagic) || head.label_size > kMaxLabelBytes ||
      head.data_size > kMaxChunkBytes) {
    return damaged();
  }
  const int64_t next = position + kHeadSize + head.label_size + head.data_size;
  if (next > end_) return torn();
  bytes = Peek(position, kHeadSize + head.label_size);
  if (std::ssize(bytes) != kHeadSize + head.label_size ||
      HeadChecksum(bytes, position) != head.checksum || head.previous >= position ||
      !record.chunk.ParseFromArray(bytes.data() + kHeadSize, static_cast<int>(head.label_size))) {
    return damaged();
  }
  const int uncompressed_size = record.chunk.uncompressed_size();
  if (uncompressed_size < 0 || uncompressed_size > kMaxChunkBytes) return damaged();
  record.chunk.clear_uncompressed_size();
  record.position = position;
  record.next = next;
  record.links = {.serial = head.serial, .previous = head.previous};
  record.compressed = uncompressed_size != 0;
  record.data_size = record.compressed ? int64_t{uncompressed_size} : head.data_size;
  record.stored_size = head.data_size;
  record.data_checksum = head.data_checksum;
  return absl::OkStatus();
}

absl::Status LogFile::ReadData(LogRecord& record) {
  std::string& data = *record.chunk.mutable_data();
  const int64_t position = record.next - record.stored_size;
  if (record.stored_size <= 4 * kKiB) {
    const absl::string_view bytes = Peek(position, record.stored_size);
    data.assign(bytes.data(), bytes.size());
  } else {
    ReadAt(fd_.get(), position, record.stored_size, data);
  }
  if (XXH3_64bits(data.data(), data.size()) != record.data_checksum) {
    data.clear();
    return absl::DataLossError("a record's data is damaged");
  }
  if (record.compressed) record.chunk.set_uncompressed_size(static_cast<int>(record.data_size));
  return absl::OkStatus();
}

int64_t LogFile::FindRecordAfter(int64_t position) {
  LogRecord record;
  // Blocks overlap, so that a magic which straddles two of them is seen.
  for (int64_t start = position + 1; start < end_; start += kMaxReadAhead - kHeadSize) {
    const std::string block(Peek(start, kMaxReadAhead));
    const absl::string_view bytes = block;
    for (size_t at = 0; (at = bytes.find(kRecordMagic, at)) != absl::string_view::npos; ++at) {
      if (ReadHead(start + static_cast<int64_t>(at), record).ok()) return record.position;
    }
  }
  return end_;
}

}  // namespace muster
