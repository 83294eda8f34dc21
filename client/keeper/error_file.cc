#include "client/keeper/error_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "proto/limits.h"

namespace muster {
namespace {

// The first string, still escaped, under the key "message". torch nests an object
// under the same key around it.
absl::string_view FindMessage(absl::string_view json) {
  constexpr absl::string_view kKey = "\"message\":";
  for (size_t at = json.find(kKey); at != absl::string_view::npos; at = json.find(kKey, at + 1)) {
    absl::string_view value = absl::StripLeadingAsciiWhitespace(json.substr(at + kKey.size()));
    if (!absl::ConsumePrefix(&value, "\"")) continue;
    size_t end = 0;
    while (end < value.size() && value[end] != '"') end += value[end] == '\\' ? 2 : 1;
    return value.substr(0, end);
  }
  return json;
}

}  // namespace

std::string ErrorFileMessage(absl::string_view json) {
  const absl::string_view escaped = FindMessage(json);
  std::string message;
  // The escapes that Python writes are all C's too.
  if (!absl::CUnescape(escaped, &message)) message = std::string(escaped);
  message.resize(std::min<size_t>(message.size(), kMaxTailBytes));
  while (Printable(message).size() > kMaxTailBytes) message.resize(message.size() * 3 / 4);
  return Printable(message);
}

}  // namespace muster
