// What a report may assume about the place where it is shown.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

enum class Tone { kPlain, kStrong, kFaint, kGood, kOdd, kBad };

struct Style {
  bool colour = false;
  // The terminal's size. 0: it is not a terminal.
  int columns = 0;
  int rows = 0;

  // Colour on a terminal, unless NO_COLOR is set or TERM is "dumb".
  static Style Of(int fd);

  std::string Paint(Tone tone, absl::string_view text) const;
};

// The number of characters in UTF-8 text without escape sequences.
int TextWidth(absl::string_view text);
// At most `width` characters, of which the last are "..." if any were cut.
std::string Shorten(absl::string_view text, int width);

}  // namespace muster
