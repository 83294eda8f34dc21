#include "service/storage/record.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace muster {
namespace {

constexpr int kRecordVersion = 1;
constexpr int kMaxRecordLine = 80;

absl::StatusOr<std::string> ReadUpTo(int fd, int64_t offset, int64_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = pread(fd, bytes.data(), bytes.size(), offset);
  if (count < 0) return ErrnoError("cannot read");
  bytes.resize(count);
  return bytes;
}

}  // namespace

uint32_t Checksum(absl::string_view bytes, uint32_t before) {
  // zlib takes a null pointer as a request to start afresh.
  if (bytes.empty()) return before;
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string FrameRecord(absl::string_view kind, absl::string_view body) {
  return absl::StrCat("muster-", kind, " ", kRecordVersion, " ", body.size(), " ", Checksum(body),
                      "\n", body);
}

absl::StatusOr<std::string> ReadRecord(int fd, absl::string_view kind, int64_t& offset) {
  const auto damaged = [] { return absl::DataLossError("the file is damaged"); };
  ASSIGN_OR_RETURN(const std::string head, ReadUpTo(fd, offset, kMaxRecordLine));
  const size_t line_size = head.find('\n');
  if (line_size == std::string::npos) return damaged();
  const std::vector<std::string> words = absl::StrSplit(head.substr(0, line_size), ' ');
  int version = 0;
  if (words.size() < 2 || words[0] != absl::StrCat("muster-", kind) ||
      !absl::SimpleAtoi(words[1], &version)) {
    return damaged();
  }
  if (version != kRecordVersion) {
    return absl::DataLossError(absl::StrCat("the file is of version ", version,
                                            " and this muster reads version ", kRecordVersion));
  }
  uint32_t size = 0;
  uint32_t checksum = 0;
  struct stat info {};
  if (words.size() != 4 || !absl::SimpleAtoi(words[2], &size) ||
      !absl::SimpleAtoi(words[3], &checksum) || fstat(fd, &info) != 0 || size > info.st_size) {
    return damaged();
  }
  offset += static_cast<int64_t>(line_size) + 1;
  ASSIGN_OR_RETURN(std::string body, ReadUpTo(fd, offset, size));
  if (body.size() != size || Checksum(body) != checksum) return damaged();
  offset += size;
  return body;
}

}  // namespace muster
