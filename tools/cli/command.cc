#include "tools/cli/command.h"

#include <algorithm>

namespace muster {
namespace {

std::vector<const CommandEntry*>& AllCommands() {
  static std::vector<const CommandEntry*> commands;
  return commands;
}

// A command that is not named here comes last.
ptrdiff_t PlaceInHelp(const CommandEntry* command) {
  static constexpr absl::string_view kOrder[] = {
      "run",  "rerun",  "serve",     "join", "ticket",    "doctor",    "hosts", "exec",
      "logs", "status", "stacks",    "jobs", "dashboard", "report",    "stop",  "signal",
      "rm",   "spec",   "broadcast", "wait", "barrier",   "completion"};
  return std::ranges::find(kOrder, absl::string_view(command->name)) - kOrder;
}

}  // namespace

CommandEntry::CommandEntry(const char* name, const char* summary,
                           std::unique_ptr<Command> (*make)())
    : name(name), summary(summary), make(make) {
  AllCommands().push_back(this);
}

const CommandEntry* FindCommand(absl::string_view name) {
  for (const CommandEntry* command : AllCommands()) {
    if (name == command->name) return command;
  }
  return nullptr;
}

std::vector<const CommandEntry*> ListedCommands() {
  std::vector<const CommandEntry*> listed = AllCommands();
  std::erase_if(listed, [](const CommandEntry* command) { return *command->summary == '\0'; });
  std::ranges::stable_sort(listed, {}, PlaceInHelp);
  return listed;
}

}  // namespace muster
