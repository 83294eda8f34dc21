#include "service/rpc/memory_gauge.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace muster {

MemoryGauge::MemoryGauge() : file_(OpenFile("/proc/self/statm", O_RDONLY)) {}

absl::StatusOr<MemoryUse> MemoryGauge::Read() const {
  RETURN_IF_ERROR(file_.status());
  std::array<char, 256> text;
  const ssize_t size = pread(file_->get(), text.data(), text.size(), 0);
  if (size < 0) return ErrnoError("cannot read /proc/self/statm");
  const std::vector<absl::string_view> pages =
      absl::StrSplit(absl::string_view(text.data(), size), ' ');
  int64_t resident = 0;
  int64_t of_files = 0;
  if (pages.size() < 3 || !absl::SimpleAtoi(pages[1], &resident) ||
      !absl::SimpleAtoi(pages[2], &of_files)) {
    return absl::InternalError("/proc/self/statm is not as expected");
  }
  return MemoryUse{resident * getpagesize(), (resident - of_files) * getpagesize()};
}

}  // namespace muster
