#pragma once

#include <cstdint>

#include "google/protobuf/message_lite.h"
#include "grpcpp/support/byte_buffer.h"

namespace muster {

// Tells, without parsing them, how many entries `bytes` would make in a message like `request`. An
// entry may take two bytes on the wire, and hundreds in memory. Each of the request's own strings
// and messages is one. Deeper messages and list elements, and unknown fields, are a part of one.
// The count stops where the bytes are malformed, as the parser does.
int64_t CountEntries(grpc::ByteBuffer& bytes, const google::protobuf::MessageLite& request);

}  // namespace muster
