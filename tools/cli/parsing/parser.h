// Reads a command line against a command's table of options.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tools/cli/command.h"

namespace muster {

enum class Parsed { kRun, kHelp };

// Calls the setters in the order typed, then fills the positionals in the order
// of the table; a repeatable one takes the rest. Options are never abbreviated,
// and every value arrives as typed. An error says how to mend the call.
absl::StatusOr<Parsed> ParseCommandLine(absl::string_view command, const Syntax& syntax,
                                        const std::vector<std::string>& words);

bool IsPositional(const Option& option);
// {"-f", "--follow"}.
std::vector<std::string> OptionNames(const Option& option);

}  // namespace muster
