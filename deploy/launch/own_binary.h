// The running program, as something to copy to other hosts.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

struct OwnBinary {
  // The linker's build id and the file's size, so that a copy that was cut short
  // is another build.
  std::string build;
  int64_t size = 0;
  // Where it was started from. Another build may be there by now.
  std::string path;
  // As `uname -sm` prints it.
  std::string platform;
};

absl::StatusOr<OwnBinary> DescribeOwnBinary();
// Works even if the file has been replaced or removed.
absl::StatusOr<std::string> ReadOwnBinary();

}  // namespace muster
