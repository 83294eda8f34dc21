// The script that gets `muster agent` running on a host.
//
// The remote command is a bare `sh`, which means the same to every login shell and transport, and
// this script is the first thing on its stdin. A shell reads ahead, so the launcher sends nothing
// more until a BootstrapMessage or the agent's hello asks for it. The shell stays as the agent's
// parent, so that it can report even a SIGKILL, and have what the agent left cleared.
//
// Each build has a directory that holds the copy and a file `used`, whose time is that of the last
// launch. Making a copy removes the builds beside it that have not been used for 30 days.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/launch/session/own_binary.h"

namespace muster {

// The launcher's answer to a message after which the script waits.
inline constexpr char kBootstrapContinue[] = "continue\n";

// `job_id` is empty if the agent will join no job. With `debug`, the agent gets MUSTER_DEBUG=1,
// which sshd would not pass on.
std::string BootstrapScript(const OwnBinary& binary, const std::string& job_id, bool debug);

// A shell cannot serialize a protobuf message, so the script's frames hold "sh FIELD VALUE". No
// serialized message begins like that. Returns nothing for a frame that is not the script's.
std::optional<BootstrapMessage> ParseBootstrapFrame(absl::string_view payload);

}  // namespace muster
