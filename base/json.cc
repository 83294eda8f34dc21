#include "base/json.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace muster {

std::string JsonString(absl::string_view text) {
  const auto is_plain = [](unsigned char byte) {
    return byte >= ' ' && byte != '"' && byte != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) return absl::StrCat("\"", text, "\"");
  std::string json = "\"";
  json.reserve(text.size() + 2);
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') json += '\\';
    if (static_cast<unsigned char>(byte) < ' ') {
      absl::StrAppendFormat(&json, "\\u%04x", byte);
    } else {
      json += byte;
    }
  }
  json += '"';
  return json;
}

}  // namespace muster
