#include "base/json.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/text.h"

namespace muster {

bool AppendJsonString(absl::string_view bytes, std::string& json) {
  const auto is_plain = [](unsigned char byte) {
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
  };
  bool exact = true;
  json += '"';
  while (!bytes.empty()) {
    const unsigned char first = bytes[0];
    size_t length = std::find_if_not(bytes.begin(), bytes.end(), is_plain) - bytes.begin();
    if (first >= 0x80) length = PrintableLength(bytes);
    if (length > 0) {
      json.append(bytes.data(), length);
    } else if (first == '"' || first == '\\') {
      json += {'\\', bytes[0]};
    } else if (first < 0x80) {
      absl::StrAppendFormat(&json, "\\u%04x", first);
    } else {
      absl::StrAppendFormat(&json, "\\\\x%02x", first);
      exact = false;
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  json += '"';
  return exact;
}

std::string JsonString(absl::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

}  // namespace muster
