#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "base/console.h"
#include "client/keeper/keeper.h"
#include "client/own_verdict.h"
#include "proto/limits.h"
#include "tools/cli/help/help.h"
#include "tools/cli/parsing/parser.h"
#include "tools/cli/parsing/suggestions.h"
#include "tools/cli/process_setup.h"

namespace muster {
namespace {

[[noreturn]] void ExitProcess(const absl::StatusOr<int>& outcome) {
  // Destructors would only cost time: gRPC's can take seconds.
  if (outcome.ok()) _exit(*outcome);
  const absl::Status& error = outcome.status();
  Say(error.message());
  _exit(ExitCodeOfError(error));
}

// Returns the exit status. `command` outlives the call, because its destructor must not run.
absl::StatusOr<int> Dispatch(std::vector<std::string> words, std::unique_ptr<Command>& command) {
  if (words.empty()) {
    RETURN_IF_ERROR(WriteAll(STDERR_FILENO, OverviewHelp()));
    return kExitWrongCall;
  }
  if (words[0] == "--version" || words[0] == "version") {
    return PrintResult("muster " MUSTER_VERSION "\n");
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) return PrintResult(OverviewHelp());
    words = {words[1], "--help"};
  }
  const CommandEntry* entry = FindCommand(words[0]);
  if (entry == nullptr) return UnknownCommand(words);
  command = entry->make();
  const Syntax syntax = command->Describe();
  const auto parsed = ParseCommandLine(entry->name, syntax, {words.begin() + 1, words.end()});
  if (!parsed.ok()) return InvalidArgument(parsed.status().message());
  return *parsed == Parsed::kRun ? command->Run() : PrintResult(CommandHelp(entry->name, syntax));
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::SetUpProcess();
  muster::RunKeeperIfAsked(argc, argv);
  std::unique_ptr<muster::Command> command;
  muster::ExitProcess(muster::Dispatch({argv + 1, argv + argc}, command));
}
