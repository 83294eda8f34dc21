// Users' bytes, made fit for messages and shells.
#pragma once

#include <string>
#include <vector>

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
// Joins the first `most` of the items, and counts the rest: "n1, n2 and 90 more". A caller that has
// made only the first few of many items gives their full number as `total`.
std::string ListSome(const std::vector<std::string>& items, size_t most, size_t total = 0,
                     absl::string_view separator = ", ");
// "and 90 more", or with a noun "and 90 more hosts".
std::string AndMore(int64_t count, absl::string_view noun = "");

}  // namespace muster
