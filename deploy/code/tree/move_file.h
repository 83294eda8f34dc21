#pragma once

#include <string>

#include "absl/status/status.h"

namespace muster {

// Moves a file, a link or a directory, and makes the directories above `to`. Fails with
// ALREADY_EXISTS if anything is there. To another file system it copies first, and the copy gets
// its name only when it is whole.
absl::Status MoveWithoutReplacing(const std::string& from, const std::string& to);

}  // namespace muster
