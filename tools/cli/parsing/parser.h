// Reads a command line against a command's table of options.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.h"

namespace muster {

enum class Parsed { kRun, kHelp };

// Calls the setters in the order typed, then fills the positionals in the order of the table; a
// repeatable one takes the rest. Options are never abbreviated, and every value arrives as typed.
// An error says how to mend the call. This uses getopt's globals, so it is not thread-safe.
absl::StatusOr<Parsed> ParseCommandLine(absl::string_view command, const Syntax& syntax,
                                        const std::vector<std::string>& words);

// Returns the option that is spelled `name`, such as "-f" or "--follow", or else null.
const Option* FindOption(const Syntax& syntax, absl::string_view name);

}  // namespace muster
