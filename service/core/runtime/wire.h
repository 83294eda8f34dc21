// Builds serialized messages from parts that many of them share. Serialized messages merge when
// they are joined, and a repeated field keeps its order.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/cord.h"
#include "google/protobuf/io/coded_stream.h"

namespace muster {

// Returns a serialized message whose one field, number `field`, holds `bytes`: a value, or another
// serialized message. It does not copy them.
inline absl::Cord AsField(uint32_t field, absl::Cord bytes) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(bytes.size(), end);
  absl::Cord message(absl::string_view(reinterpret_cast<char*>(head.data()), end - head.data()));
  message.Append(std::move(bytes));
  return message;
}

}  // namespace muster
