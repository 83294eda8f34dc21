// Locks by which a server shows that it lives. The kernel drops one with its
// last descriptor, however the holder ends.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace muster {

// Opens `path` for reading and writing, making it if need be, and locks it.
// Unless `wait`, fails with ALREADY_EXISTS if another holds the lock.
absl::StatusOr<Fd> LockFile(const std::string& path, bool wait);
// This takes no lock itself, so that asking never keeps a server from starting.
bool IsLocked(const std::string& path);

}  // namespace muster
