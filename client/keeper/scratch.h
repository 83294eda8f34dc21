// The private directory of an agent, which holds one directory for each live task.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace muster {

// Makes that directory in the first of $TMPDIR, /tmp, /var/tmp and /dev/shm that allows it
// and has room. The path is absolute.
absl::StatusOr<std::string> MakeScratchRoot();
// Returns the directory that MakeScratchRoot() tries first, without touching it.
std::string PreferredScratchParent();

// Removes what it can. It follows no link and stays on one file system.
void RemoveScratch(const std::string& path);
// Does the same, unless a task still has its directory there.
void RemoveScratchRootIfIdle(const std::string& root);

}  // namespace muster
