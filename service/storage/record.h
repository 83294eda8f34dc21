// The frame around what small state files hold, by which damage and other
// versions are told apart from data: the line `muster-KIND VERSION SIZE CRC32`,
// then SIZE bytes.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// Continues the CRC-32 `before`.
uint32_t Checksum(absl::string_view bytes, uint32_t before = 0);

std::string FrameRecord(absl::string_view kind, absl::string_view body);
// Reads the body of the record at `offset`, and moves `offset` past it. Fails
// with DATA_LOSS if it is damaged or of another version.
absl::StatusOr<std::string> ReadRecord(int fd, absl::string_view kind, int64_t& offset);

}  // namespace muster
