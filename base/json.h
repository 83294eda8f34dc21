#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// UTF-8 text as a JSON string, with its quotes.
std::string JsonString(absl::string_view text);

}  // namespace muster
