#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace muster {

// Returns the message in protobuf's JSON mapping, ending in a newline. Fields have their
// names from the .proto files, and those at their defaults are printed too.
absl::StatusOr<std::string> MessageJson(const google::protobuf::Message& message, bool indented);

}  // namespace muster
