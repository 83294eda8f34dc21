// The datagrams between agents, as WitnessMessage in agent.proto specifies them.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "muster/v1/agent.pb.h"

namespace muster {

std::string SealWitnessMessage(const v1::WitnessMessage& message, absl::string_view key);
// Returns nothing unless the datagram was sealed with `key`.
std::optional<v1::WitnessMessage> OpenWitnessMessage(absl::string_view datagram,
                                                     absl::string_view key);

}  // namespace muster
