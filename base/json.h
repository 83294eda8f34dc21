#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// Appends the bytes as a JSON string, with its quotes. A byte above 127 that is no part of a
// printable character becomes the text \xNN. Returns whether the string holds the bytes exactly.
bool AppendJsonString(absl::string_view bytes, std::string& json);
// Returns printable text as a JSON string.
std::string JsonString(absl::string_view text);

}  // namespace muster
