#include "service/rpc/request_entries.h"

#include <string>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace muster {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

enum WireType { kVarint, kFixed64, kLengthDelimited, kStartGroup, kEndGroup, kFixed32 };

constexpr int64_t kPartsPerEntry = 4;
// A byte of a packed list may become a number of eight.
constexpr int kPackedBytesPerPart = 8;

// Adds the parts of the fields up to the input's limit. Returns false if they are malformed. `type`
// is null if it is unknown.
bool CountParts(CodedInputStream& input, const Descriptor* type, bool outermost, int64_t& parts) {
  while (const uint32_t tag = input.ReadTag()) {
    const FieldDescriptor* field =
        type == nullptr ? nullptr : type->FindFieldByNumber(static_cast<int>(tag >> 3));
    const auto wire_type = static_cast<int>(tag & 7);
    const bool is_message = field != nullptr && field->message_type() != nullptr;
    if (outermost && wire_type == kLengthDelimited) {
      parts += kPartsPerEntry;
    } else if (field == nullptr || field->is_repeated() || is_message || wire_type == kStartGroup) {
      ++parts;
    }

    uint64_t number = 0;
    int size = 0;
    switch (wire_type) {
      case kVarint:
        if (!input.ReadVarint64(&number)) return false;
        continue;
      case kStartGroup:
      case kEndGroup:
        continue;
      case kFixed64:
        size = 8;
        break;
      case kFixed32:
        size = 4;
        break;
      case kLengthDelimited:
        if (!input.ReadVarintSizeAsInt(&size)) return false;
        break;
      default:
        return false;
    }
    if (is_message && wire_type == kLengthDelimited) {
      const auto [limit, depth_left] = input.IncrementRecursionDepthAndPushLimit(size);
      if (depth_left < 0 || !CountParts(input, field->message_type(), /*outermost=*/false, parts) ||
          !input.DecrementRecursionDepthAndPopLimit(limit)) {
        return false;
      }
    } else {
      if (field != nullptr && field->is_packable()) parts += size / kPackedBytesPerPart;
      if (!input.Skip(size)) return false;
    }
  }
  return true;
}

}  // namespace

int64_t CountEntries(grpc::ByteBuffer& bytes, const google::protobuf::MessageLite& request) {
  const Descriptor* type =
      google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(
          std::string(request.GetTypeName()));
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  int64_t parts = 0;
  // The parser reports a request that is malformed.
  CountParts(input, type, /*outermost=*/true, parts);
  return parts / kPartsPerEntry;
}

}  // namespace muster
