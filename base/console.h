// Muster's own words, which go to stderr only.
#pragma once

#include "absl/strings/string_view.h"

namespace muster {

// Writes "muster: text" and a newline in one write.
void Say(absl::string_view text);

}  // namespace muster
