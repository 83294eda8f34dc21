#include "tools/cli/registry.h"

#include <algorithm>
#include <array>
#include <iterator>

namespace muster {
namespace {

std::vector<const CommandEntry*>& Registrations() {
  static std::vector<const CommandEntry*> registrations;
  return registrations;
}

// A command that is not named here comes last.
ptrdiff_t PlaceInHelp(absl::string_view name) {
  static constexpr std::array kOrder = {
      "run",  "serve",  "join", "ticket", "doctor",    "logs", "status",  "jobs",
      "stop", "signal", "rm",   "spec",   "broadcast", "wait", "barrier", "completion"};
  return std::find(kOrder.begin(), kOrder.end(), name) - kOrder.begin();
}

}  // namespace

CommandEntry::CommandEntry(const char* name, const char* summary,
                           std::unique_ptr<Command> (*make)())
    : name(name), summary(summary), make(make) {
  Registrations().push_back(this);
}

const CommandEntry* FindCommand(absl::string_view name) {
  for (const CommandEntry* command : Registrations()) {
    if (name == command->name) return command;
  }
  return nullptr;
}

std::vector<const CommandEntry*> ListedCommands() {
  std::vector<const CommandEntry*> listed;
  std::copy_if(Registrations().begin(), Registrations().end(), std::back_inserter(listed),
               [](const CommandEntry* command) { return *command->summary != '\0'; });
  std::stable_sort(listed.begin(), listed.end(), [](const CommandEntry* a, const CommandEntry* b) {
    return PlaceInHelp(a->name) < PlaceInHelp(b->name);
  });
  return listed;
}

}  // namespace muster
