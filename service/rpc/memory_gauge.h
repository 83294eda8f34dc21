#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace muster {

// In bytes.
struct MemoryUse {
  int64_t resident = 0;
  // What is resident and no file's, so that the kernel cannot drop it.
  int64_t anonymous = 0;
};

// Reads this process's use of memory from the kernel, in about a microsecond.
class MemoryGauge {
 public:
  MemoryGauge();
  absl::StatusOr<MemoryUse> Read() const;

 private:
  const absl::StatusOr<Fd> file_;
};

}  // namespace muster
