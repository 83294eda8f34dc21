#include "client/report/style.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "base/getenv.h"
#include "base/text.h"

namespace muster {

Style Style::Of(int fd) {
  winsize size = {};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return {};
  return {.colour = GetEnv("NO_COLOR").empty() && GetEnv("TERM") != "dumb",
          .columns = size.ws_col > 0 ? size.ws_col : 80,
          .rows = size.ws_row > 0 ? size.ws_row : 24};
}

std::string Style::Paint(Tone tone, absl::string_view text) const {
  static constexpr std::array kCodes = {"", "1", "2", "32", "33", "1;31"};
  if (!colour || tone == Tone::kPlain || text.empty()) return std::string(text);
  return absl::StrCat("\x1b[", kCodes[static_cast<size_t>(tone)], "m", text, "\x1b[0m");
}

int TextWidth(absl::string_view text) {
  return static_cast<int>(std::count_if(text.begin(), text.end(), StartsCharacter));
}

std::string Shorten(absl::string_view text, int width) {
  if (TextWidth(text) <= width) return std::string(text);
  const std::string dots(std::clamp(width, 0, 3), '.');
  size_t end = 0;
  for (int left = width - 3; left > 0; --left) {
    while (++end < text.size() && !StartsCharacter(text[end])) {
    }
  }
  return absl::StrCat(text.substr(0, end), dots);
}

}  // namespace muster
