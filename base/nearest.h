// Suggestions for a mistyped word.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// Returns the known word that `word` most likely stands for: one within a few typing mistakes, or
// else one that it abbreviates. The result is empty if none is close.
std::string Nearest(absl::string_view word, const std::vector<std::string>& known);

}  // namespace muster
