#include "deploy/code/ignore_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"

namespace muster {

absl::StatusOr<std::vector<std::string>> ReadIgnoreRules(const std::string& path) {
  std::vector<std::string> rules;
  const absl::StatusOr<std::string> text = ReadFile(path, kMiB);
  if (absl::IsNotFound(text.status())) return rules;
  RETURN_IF_ERROR(text.status());
  if (absl::StrContains(*text, '\0')) {
    return InvalidArgument(Printable(path), " has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  constexpr char kByteOrderMark[] = "\xef\xbb\xbf";
  for (absl::string_view line :
       absl::StrSplit(absl::StripPrefix(*text, kByteOrderMark), absl::ByAnyChar("\r\n"))) {
    if (!absl::EndsWith(line, "\\ ")) line = absl::StripTrailingAsciiWhitespace(line);
    if (!line.empty() && line[0] != '#') rules.emplace_back(line);
  }
  return rules;
}

}  // namespace muster
