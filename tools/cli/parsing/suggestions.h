// What to tell a user who typed a word that Muster does not have.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/command.h"

namespace muster {

// Returns whether the word is an option of torchrun, mpirun or the like for which Muster has
// advice.
bool IsForeignOption(absl::string_view word);

// Both return INVALID_ARGUMENT, and name the likeliest thing that was meant.
absl::Status UnknownOption(absl::string_view command, const Syntax& syntax, absl::string_view word);
// `words` is the whole line, whose first word is no command.
absl::Status UnknownCommand(const std::vector<std::string>& words);

}  // namespace muster
