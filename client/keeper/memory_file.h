// Files that exist only in a keeper's memory, and that its children open by a path.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "base/file.h"
#include "base/status.h"

namespace muster {

inline absl::StatusOr<Fd> MakeMemoryFile(const char* name) {
  Fd file(memfd_create(name, MFD_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot make a file in memory");
  return file;
}

// By this path a child opens the file afresh, so users' commands inherit nothing.
inline std::string MemoryFilePath(const Fd& file) {
  return absl::StrCat("/proc/", getpid(), "/fd/", file.get());
}

}  // namespace muster
