#pragma once

#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"

namespace muster {

// Returns a serialized message whose one field, number `field`, is the serialized `message`.
// Serialized messages merge when they are joined, so this adds the cluster spec to
// a reply with one copy of its bytes instead of an allocation for each address.
inline std::string AsField(uint32_t field, const std::string& message) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(message.size(), end);
  return absl::StrCat(std::string(head.data(), end), message);
}

}  // namespace muster
