// What a report may assume about the place where it is shown.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

enum class Tone { kPlain, kStrong, kFaint, kGood, kWarning, kBad };

struct Style {
  bool colour = false;
  // The terminal's size. Both are 0 if the output is no terminal.
  int columns = 0;
  int rows = 0;

  // Returns the style for a descriptor. A terminal has colour, unless NO_COLOR is set or TERM is
  // "dumb".
  static Style Of(int fd);

  std::string Paint(Tone tone, absl::string_view text) const;
};

// Returns the number of characters in UTF-8 text without escape sequences.
int TextWidth(absl::string_view text);
// Returns at most `width` characters, of which the last are "..." if any were cut.
std::string Shorten(absl::string_view text, int width);

}  // namespace muster
