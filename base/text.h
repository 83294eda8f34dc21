// Users' bytes, made fit for messages and shells.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// Valid UTF-8, as a proto string needs. Invalid bytes, and control characters
// other than newline and tab, are written as \xNN.
std::string Printable(absl::string_view bytes);
// 'text' for an error message: printable, on one line, cut after 100 bytes.
std::string Quoted(absl::string_view bytes);
// One word for a POSIX shell.
std::string ShellQuote(absl::string_view bytes);
// "1 task", "2 tasks".
std::string Plural(int64_t count, absl::string_view noun);

}  // namespace muster
