#include "deploy/plan/extra_arguments.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/command_words.h"
#include "deploy/plan/roles.h"

namespace muster {
namespace {

// Both data=/mnt/x and model/size=7b are settings. But runs/lr=0.1/train is a program, and
// "python x.py --lr=3" is a command that was quoted by mistake.
bool IsSetting(const std::string& word) {
  const size_t equals = word.find('=');
  return equals < word.find(' ') && !(word.find('/') < equals && equals < word.rfind('/'));
}

bool UsesArguments(absl::string_view shell_text) {
  return absl::StrContains(shell_text, "$@") || absl::StrContains(shell_text, "${@");
}

// Returns TEXT if the command has `sh -c TEXT` in it, as it may after a container's options.
std::optional<std::string> InnerShellText(const CommandWords& words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (std::optional<std::string> text = ShellTextOf({word, words.end()})) return text;
  }
  return std::nullopt;
}

absl::Status InnerShellError(absl::string_view inner_text) {
  return InvalidArgument("the arguments would not reach ", Quoted(inner_text),
                         ", which runs in a shell of its own; write the job file's command as a "
                         "list that ends with that text, as in [sh, -c, 'python train.py']");
}

absl::Status AppendToShellText(const std::vector<std::string>& words, std::string& shell_text) {
  for (const CommandWords& command : UnconditionalCommands(shell_text)) {
    const std::optional<std::string> inner = InnerShellText(command);
    if (!inner) continue;
    const bool loses_arguments =
        UsesArguments(*inner) ? command.back() != "$@" : !UsesArguments(shell_text);
    if (loses_arguments) return InnerShellError(*inner);
  }
  std::string quoted;
  for (const std::string& word : words) absl::StrAppend(&quoted, " ", ShellQuote(word));
  if (UsesArguments(shell_text)) {
    shell_text = absl::StrCat("set --", quoted, "; ", shell_text);
    return absl::OkStatus();
  }
  const absl::string_view text = absl::StripAsciiWhitespace(shell_text);
  // After a pipe, a second command or a comment, the words would not reach the program.
  if (absl::StrReplaceAll(text, {{"\\\n", ""}}).find_first_of(";&|#\n") != std::string::npos) {
    return InvalidArgument("cannot tell where the arguments belong in the job file's command ",
                           Quoted(text), "; write \"$@\" at that place");
  }
  shell_text = absl::StrCat(text, quoted);
  return absl::OkStatus();
}

absl::Status AppendToCommand(const std::vector<std::string>& words, TaskCommand& command) {
  if (command.argv.empty()) return AppendToShellText(words, command.shell);
  // The shell would take the first word after its text for $0, and ignore the others.
  const std::optional<std::string> inner = InnerShellText(command.argv);
  if (inner == command.argv.back()) return AppendToShellText(words, command.argv.back());
  if (inner && !UsesArguments(*inner)) return InnerShellError(*inner);
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  return absl::OkStatus();
}

}  // namespace

bool AreOnlyArguments(const std::vector<std::string>& words) {
  if (words.empty()) return false;
  if (words[0].starts_with('-')) return true;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool is_value = i > 0 && words[i - 1].starts_with('-');
    if (!IsSetting(words[i]) && !words[i].starts_with('-') && !is_value) return false;
  }
  return true;
}

absl::Status AppendArguments(const std::vector<std::string>& words, JobSettings& job) {
  std::vector<TaskCommand*> commands;
  if (job.task.command) commands.push_back(&*job.task.command);
  for (RoleSettings& role : job.roles) {
    if (role.task.command && KindOf(role) == v1::Role::WORKER) {
      commands.push_back(&*role.task.command);
    }
  }
  if (commands.empty()) {
    return InvalidArgument(Quoted(words[0]), " is an argument, but the job file gives its workers ",
                           "no command; put the program before it");
  }
  for (TaskCommand* command : commands) RETURN_IF_ERROR(AppendToCommand(words, *command));
  return absl::OkStatus();
}

}  // namespace muster
