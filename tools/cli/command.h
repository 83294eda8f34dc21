// One subcommand of `muster`. Each lives in a file of its own in commands/, and declares its
// options as data.
#pragma once

#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/option.h"

namespace muster {

struct Syntax {
  // What follows "muster NAME", such as "[OPTIONS] [--] COMMAND...".
  std::string usage;
  // A short paragraph for --help.
  std::string description;
  std::vector<Option> options;
  // If set, option parsing stops at the first word that is not an option, or
  // after "--", and the rest is stored here as typed.
  std::vector<std::string>* trailing = nullptr;

  struct Example {
    std::string what;
    std::string command;
  };
  std::vector<Example> examples;
};

class Command {
 public:
  virtual ~Command() = default;

  // Returns the command's syntax, whose setters write to this object.
  virtual Syntax Describe() = 0;
  // Returns the exit status. An error is printed as one line, and exits with 2
  // if it is INVALID_ARGUMENT or OUT_OF_RANGE, and otherwise with 125. The
  // process then ends by _exit(), so flush first.
  virtual absl::StatusOr<int> Run() = 0;
};

// Writes a command's whole output to stdout, and returns the exit status 0.
inline absl::StatusOr<int> PrintResult(absl::string_view text) {
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
  return 0;
}

// A command's file makes the command known by defining one of these as a constant:
//   const CommandEntry kWait = {"wait", "Block until keys exist", Make<WaitCommand>};
struct CommandEntry {
  // An empty summary hides the command from --help.
  CommandEntry(const char* name, const char* summary, std::unique_ptr<Command> (*make)());

  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

template <typename T>
std::unique_ptr<Command> Make() {
  return std::make_unique<T>();
}

// Returns the command of that name, which may be a hidden one, or else null.
const CommandEntry* FindCommand(absl::string_view name);

// Returns the commands that --help lists, in the order in which a user meets them.
std::vector<const CommandEntry*> ListedCommands();

}  // namespace muster
