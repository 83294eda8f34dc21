#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/file.h"
#include "base/status.h"
#include "proto/limits.h"
#include "tools/cli/help/help.h"
#include "tools/cli/parsing/parser.h"
#include "tools/cli/parsing/suggestions.h"
#include "tools/cli/process_setup.h"
#include "tools/cli/registry.h"

namespace muster {
namespace {

absl::StatusOr<int> PrintAndExitWith(int exit_status, int fd, absl::string_view text) {
  RETURN_IF_ERROR(WriteAll(fd, text));
  return exit_status;
}

[[noreturn]] void ExitProcess(const absl::StatusOr<int>& outcome) {
  // Destructors would only cost time: gRPC's can take seconds.
  if (outcome.ok()) _exit(*outcome);
  const absl::Status& error = outcome.status();
  Say(error.message());
  _exit(absl::IsInvalidArgument(error) || absl::IsOutOfRange(error) ? kExitWrongCall : kExitGaveUp);
}

absl::StatusOr<int> ParseAndRun(const std::string& name, Command& command,
                                const std::vector<std::string>& words) {
  const Syntax syntax = command.Describe();
  const absl::StatusOr<Parsed> parsed = ParseCommandLine(name, syntax, words);
  if (!parsed.ok()) return InvalidArgument(parsed.status().message());
  if (*parsed == Parsed::kRun) return command.Run();
  return PrintAndExitWith(0, STDOUT_FILENO, CommandHelp(name, syntax));
}

[[noreturn]] void Dispatch(std::vector<std::string> words) {
  if (words.empty()) ExitProcess(PrintAndExitWith(kExitWrongCall, STDERR_FILENO, OverviewHelp()));
  if (words[0] == "--version" || words[0] == "version") {
    ExitProcess(PrintAndExitWith(0, STDOUT_FILENO, "muster " MUSTER_VERSION "\n"));
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) ExitProcess(PrintAndExitWith(0, STDOUT_FILENO, OverviewHelp()));
    words = {words[1], "--help"};
  }
  const CommandEntry* registration = FindCommand(words[0]);
  if (registration == nullptr) ExitProcess(UnknownCommand(words));
  const std::unique_ptr<Command> command = registration->make();
  ExitProcess(ParseAndRun(words[0], *command, {words.begin() + 1, words.end()}));
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::SetUpProcess();
  muster::Dispatch({argv + 1, argv + argc});
}
