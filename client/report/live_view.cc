#include "client/report/live_view.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace muster {
namespace {

// Returns the start of `line` that fits, with all its colour codes. A terminal that does not
// wrap would show the line's last character in its last column.
std::string CutToColumns(absl::string_view line, int columns) {
  std::string kept;
  int width = 0;
  bool in_code = false;
  for (const char byte : line) {
    in_code |= byte == '\x1b';
    if (!in_code && StartsCharacter(byte)) ++width;
    if (in_code || width <= columns) kept += byte;
    in_code &= byte != 'm';
  }
  return kept;
}

}  // namespace

std::string LiveView::Replace(absl::string_view text, const Style& style, bool last) {
  if (style.rows == 0) return absl::StrCat(lines_shown_++ > 0 ? "\n" : "", text);

  constexpr absl::string_view kEraseLine = "\x1b[2K";
  constexpr absl::string_view kEraseBelow = "\x1b[J";
  constexpr absl::string_view kNoWrap = "\x1b[?7l";
  constexpr absl::string_view kWrap = "\x1b[?7h";
  std::string output = lines_shown_ > 0 ? absl::StrCat("\r\x1b[", lines_shown_, "A") : "";
  if (last) return absl::StrCat(output, lines_shown_ > 0 ? kEraseBelow : "", text);

  absl::StrAppend(&output, kNoWrap);
  lines_shown_ = 0;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
    if (lines_shown_ + 1 >= style.rows) break;
    absl::StrAppend(&output, kEraseLine, CutToColumns(line, style.columns), "\n");
    ++lines_shown_;
  }
  return absl::StrCat(output, kEraseBelow, kWrap);
}

}  // namespace muster
