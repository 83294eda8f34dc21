// The commands that the files in this program have defined with a CommandEntry.
#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "tools/cli/command.h"

namespace muster {

// Returns the command of that name, which may be a hidden one, or else null.
const CommandEntry* FindCommand(absl::string_view name);
// Returns the commands that --help lists, in the order in which a user meets them.
std::vector<const CommandEntry*> ListedCommands();

}  // namespace muster
