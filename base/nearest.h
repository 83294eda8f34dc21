// Suggestions for a mistyped word.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// The known word that `word` most likely stands for: one within a few slips of
// the finger, or else one that it abbreviates. Empty if none is close.
std::string Nearest(absl::string_view word, const std::vector<std::string>& known);

}  // namespace muster
