// Describes and reads the running program, so that it can be copied to other hosts.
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
  // The path from which it was started. Another build may be there by now.
  std::string path;
  // The system and architecture, as `uname -sm` prints them.
  std::string platform;
};

absl::StatusOr<OwnBinary> DescribeOwnBinary();
// Returns the bytes of the program, even if the file has been replaced or removed.
absl::StatusOr<std::string> ReadOwnBinary();

}  // namespace muster
