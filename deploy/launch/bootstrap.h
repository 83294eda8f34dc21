// The script that gets `muster agent` running on a host.
//
// The remote command is a bare `sh`, which means the same to every login shell
// and transport, and this script is the first thing on its stdin. A shell reads
// ahead, so the launcher sends nothing more until a frame asks for it:
//
//   kHello       The agent runs, and stdin is now its own.
//   kExited      A binary ended, with this status. Before kHello it was not the
//                right build, and kBootstrapGoOn tries the next.
//   kMissing     This platform has no copy. After kBootstrapGoOn it looks again,
//                since a host with the same home may have made one meanwhile.
//   kSendBinary  Send the binary's bytes.
//   kUnfit       A directory cannot hold a copy that runs, for this reason.
//
// A build's directory holds the copy, and `used`, whose time is that of its last
// launch. Making a copy removes the builds beside it that have lain unused for 30 days.
//
// The shell stays as the agent's parent, to report even a SIGKILL.
#pragma once

#include <string>

#include "deploy/launch/own_binary.h"

namespace muster {

inline constexpr char kBootstrapGoOn[] = "go on\n";

std::string BootstrapScript(const OwnBinary& binary);

}  // namespace muster
