// Makes users' bytes fit for messages and shells.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// Returns false for the second and later bytes of a UTF-8 character.
inline bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }
// Returns the length of the UTF-8 character at the start of `bytes`, which must not be empty, or 0
// if it is invalid, or a control character other than newline and tab.
size_t PrintableLength(absl::string_view bytes);
// Returns valid UTF-8, as a proto string needs. Invalid bytes, control characters other than
// newline and tab, and those that override the direction of text are written as \xNN.
std::string Printable(absl::string_view bytes);
// Returns 'text' for an error message: printable, on one line, cut after 100 bytes.
std::string Quoted(absl::string_view bytes);
// Returns the bytes as one word for a POSIX shell.
std::string ShellQuote(absl::string_view bytes);
// Returns "1 task" or "2 tasks".
std::string Plural(int64_t count, absl::string_view noun);
// Joins the first `most` of the items, and counts the rest: "n1, n2 and 90 more". A caller that has
// made only the first few of many items gives their full number as `total`.
std::string ListSome(const std::vector<std::string>& items, size_t most, size_t total = 0,
                     absl::string_view separator = ", ");
// Returns "and 90 more", or with a noun "and 90 more hosts".
std::string AndMore(int64_t count, absl::string_view noun = "");

}  // namespace muster
