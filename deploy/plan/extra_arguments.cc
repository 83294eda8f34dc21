#include "deploy/plan/extra_arguments.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/roles.h"

namespace muster {
namespace {

// Both data=/mnt/x and model/size=7b are settings, but runs/lr=0.1/train is a program.
bool IsSetting(const std::string& word) {
  const size_t equals = word.find('=');
  return equals != std::string::npos && !(word.find('/') < equals && equals < word.rfind('/'));
}

absl::Status AppendToCommand(const std::vector<std::string>& words, TaskCommand& command) {
  if (!command.argv.empty()) {
    command.argv.insert(command.argv.end(), words.begin(), words.end());
    return absl::OkStatus();
  }
  std::string quoted;
  for (const std::string& word : words) absl::StrAppend(&quoted, " ", ShellQuote(word));
  if (absl::StrContains(command.shell, "$@") || absl::StrContains(command.shell, "${@")) {
    command.shell = absl::StrCat("set --", quoted, "; ", command.shell);
    return absl::OkStatus();
  }
  const absl::string_view text = absl::StripAsciiWhitespace(command.shell);
  // After a pipe, a second command or a comment, the words would not reach the program.
  if (absl::StrReplaceAll(text, {{"\\\n", ""}}).find_first_of(";&|#\n") != std::string::npos) {
    return InvalidArgument("the job file's command ", Quoted(text),
                           " may be several; write \"$@\" in it where the arguments belong");
  }
  command.shell = absl::StrCat(text, quoted);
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
