// The commands that have registered themselves.
#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "tools/cli/command.h"

namespace muster {

// Null if there is none of that name. It may be a hidden one.
const CommandEntry* FindCommand(absl::string_view name);
// Those that --help lists, in the order in which a user meets them.
std::vector<const CommandEntry*> ListedCommands();

}  // namespace muster
