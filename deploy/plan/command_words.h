// Reads a user's command far enough to tell which launcher or script it runs. It gives up on
// whatever it is not sure of. Nothing here does I/O.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

using CommandWords = std::vector<std::string>;

// Returns the commands of shell text that stand outside any conditional, loop or function, up to
// one of those that may end the script well. Quotes and redirections are removed, and nothing is
// expanded. Text with a here-document gives none.
std::vector<CommandWords> UnconditionalCommands(absl::string_view shell_text);

// Drops leading assignments, and wrappers such as `env`, `numactl` and `uv run` with their options.
CommandWords WithoutWrappers(CommandWords words);
// Does the same for a command that is not empty, but guesses where that function gives up, as at
// `uv run my-tool`. The result is never empty.
CommandWords WrappedCommand(const CommandWords& command);

// Returns the text of a command such as `bash -ec TEXT`.
std::optional<std::string> ShellTextOf(const CommandWords& words);

// Returns the file that a command such as `python -u FILE` or `torchrun --nnodes 2 FILE` runs.
std::optional<std::string> ScriptOf(const CommandWords& words);

// A command that starts processes and gives them ranks of its own.
struct LauncherCommand {
  enum Kind { kTorchrun, kAccelerate, kDeepSpeed, kMpirun };
  struct Option {
    // The name has no leading dashes, and `-` for each `_`.
    std::string name;
    std::string value;
    // The option as it was written.
    CommandWords words;
  };

  static std::optional<LauncherCommand> Parse(const CommandWords& words);
  // Returns the value of the last option of that name. A switch has an empty one.
  std::optional<std::string> Find(absl::string_view name) const;

  Kind kind = kTorchrun;
  // The words that name the launcher, such as `python -m torch.distributed.run`.
  CommandWords launcher;
  std::vector<Option> options;
  // The script or program, with its arguments.
  CommandWords program;
};

}  // namespace muster
