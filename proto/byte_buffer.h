// Conversions between messages and gRPC's buffers, for the client library and the server. It is
// all in this header, so that the rest of proto/ links without gRPC.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace muster {

// Wraps a serialized message without copying it.
inline grpc::ByteBuffer ToByteBuffer(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  return {&slice, 1};
}

// Wraps the bytes without copying them.
inline grpc::ByteBuffer ToByteBuffer(absl::Cord bytes) {
  using Owner = std::shared_ptr<const absl::Cord>;
  const Owner owner = std::make_shared<const absl::Cord>(std::move(bytes));
  std::vector<grpc::Slice> slices;
  for (const absl::string_view chunk : owner->Chunks()) {
    slices.emplace_back(
        const_cast<char*>(chunk.data()), chunk.size(),
        [](void* copy) { delete static_cast<Owner*>(copy); }, new Owner(owner));
  }
  return {slices.data(), slices.size()};
}

// Returns false if `bytes` do not hold a message of that type.
inline bool ParseByteBuffer(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message) {
  grpc::ProtoBufferReader reader(&bytes);
  return reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
}

}  // namespace muster
