// Tells whether a task's command is nothing but a Python interpreter. Only such a command may be
// started ahead of its attempt, since a wrapper would do its own work too early.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/keeper/keeper.pb.h"

namespace muster {

// Returns the words of the program that the command runs, without a leading `env` and assignments.
// It returns none for shell text in which the shell has more to do than to split words.
std::vector<std::string> PlainProgramWords(const TaskSpec& spec);

// Whether an interpreter with this /proc/PID/cmdline is that program itself, or was started by the
// program's #! line.
bool IsInterpreterOf(const std::vector<std::string>& words, absl::string_view command_line);

}  // namespace muster
