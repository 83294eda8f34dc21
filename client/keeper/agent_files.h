// The files that an agent provides for its tasks lie where cleaners work: in /tmp, and in a cache.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/keeper/keeper.pb.h"

namespace muster {

// Whether the path is that of a copy which deploy/launch/session/bootstrap.h has made.
bool IsCachedBinary(const std::string& path);

// Makes again whichever of the files is missing. It uses no directory that someone else has made in
// the place of one of them. It fails only for the scratch root, since most tasks need no more.
// Several processes may call it at once, and it blocks for as long as the file systems do.
absl::Status RestoreAgentFiles(const AgentFiles& files);

}  // namespace muster
