#include "base/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

// Returns whether the text begins with a character that reorders what follows it on the screen, so
// that an address reads as another: U+202A to U+202E, or U+2066 to U+2069.
bool BeginsWithBidiControl(absl::string_view bytes) {
  const absl::string_view first = bytes.substr(0, 3);
  return (first >= "\xe2\x80\xaa" && first <= "\xe2\x80\xae") ||
         (first >= "\xe2\x81\xa6" && first <= "\xe2\x81\xa9");
}

}  // namespace

size_t PrintableLength(absl::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || bytes.size() < length) return 0;
  char32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if (StartsCharacter(bytes[i])) return 0;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  // Below these lie overlong forms, and the C1 controls.
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least && code <= 0x10ffff && !surrogate ? length : 0;
}

std::string Printable(absl::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = BeginsWithBidiControl(bytes) ? 0 : PrintableLength(bytes);
    if (length == 0) absl::StrAppendFormat(&text, "\\x%02x", static_cast<unsigned char>(bytes[0]));
    text.append(bytes.data(), length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string Quoted(absl::string_view bytes) {
  constexpr size_t kLongest = 100;
  const std::string text = Printable(bytes.substr(0, kLongest));
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"\n", "\\n"}, {"\t", "\\t"}}),
                      bytes.size() > kLongest ? "...'" : "'");
}

std::string ShellQuote(absl::string_view bytes) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_@%+:,./-", c);
  };
  if (!bytes.empty() && std::all_of(bytes.begin(), bytes.end(), plain)) return std::string(bytes);
  return absl::StrCat("'", absl::StrReplaceAll(bytes, {{"'", "'\\''"}}), "'");
}

std::string Plural(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string ListSome(const std::vector<std::string>& items, size_t most, size_t total,
                     absl::string_view separator) {
  const size_t shown = std::min(items.size(), most);
  const size_t left_out = std::max(total, items.size()) - shown;
  std::string list = absl::StrJoin(items.data(), items.data() + shown, separator);
  if (left_out > 0) absl::StrAppend(&list, " ", AndMore(left_out));
  return list;
}

std::string AndMore(int64_t count, absl::string_view noun) {
  if (noun.empty()) return absl::StrCat("and ", count, " more");
  return "and " + Plural(count, absl::StrCat("more ", noun));
}

}  // namespace muster
