// A report that is drawn again and again in the same place.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/report/style.h"

namespace muster {

// Each update leaves the terminal in its ordinary modes, so Ctrl-C needs no
// cleaning up and the last picture stays.
class LiveView {
 public:
  // Returns what to write so that the lines of `text` replace those of the call before.
  // They are clipped to the screen, unless this is the `last` call. Off a
  // terminal, the texts follow each other with an empty line between.
  std::string Replace(absl::string_view text, const Style& style, bool last);

 private:
  int lines_shown_ = 0;
};

}  // namespace muster
