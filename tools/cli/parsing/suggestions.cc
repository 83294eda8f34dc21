#include "tools/cli/parsing/suggestions.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/nearest.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/parsing/parser.h"
#include "tools/cli/registry.h"

namespace muster {
namespace {

struct Habit {
  // Separated by spaces. Options are written without their leading dashes.
  const char* words;
  const char* advice;
};

constexpr Habit kOptionHabits[] = {
    {"np ntasks num-proc num-processes", "use -n N for the number of tasks"},
    {"nproc-per-node ppn npernode ntasks-per-node num-gpus",
     "use --per-host N, or --per-host gpu for one task on each GPU"},
    {"nnodes num-nodes num-machines N", "use --nodes N or --nodes MIN:MAX"},
    {"host nodelist w", "use -H HOSTS"},
    {"machinefile", "use --hostfile FILE"},
    {"x genv export", "use --env NAME=VALUE; the launcher's own variables reach the tasks anyway"},
    {"wdir chdir", "use --cwd DIR"},
    {"rdzv-id job-name job", "use --name NAME with run, and --job NAME with join"},
    {"rdzv-endpoint rdzv-backend master-addr master-port standalone",
     "leave it out, since Muster picks the address and port; a standing server is named by "
     "--ticket FILE"},
    {"module m no-python", "give the whole command, as in 'muster run -n 2 -- python -m train'"},
    {"tee redirects log-dir tag-output prepend-rank",
     "leave it out, since output is always labelled and stored; see 'muster logs --help'"},
    {"oversubscribe allow-run-as-root", "leave it out, since Muster has no such limit"},
};

constexpr Habit kCommandHabits[] = {
    {"ps ls list", "jobs"},
    {"kill cancel", "stop"},
    {"tail log", "logs"},
    {"top info show", "status"},
    {"launch start exec", "run"},
    {"set put", "broadcast"},
    {"get", "wait"},
    {"-v -V -version", "--version"},
    {"-help -?", "--help"},
    {"remove delete", "rm"},
};

// Null if there is none.
const char* AdviceFor(absl::Span<const Habit> habits, absl::string_view word) {
  for (const Habit& habit : habits) {
    for (const absl::string_view known : absl::StrSplit(habit.words, ' ')) {
      if (known == word) return habit.advice;
    }
  }
  return nullptr;
}

// "max-restarts" for "--max_restarts=3".
std::string BareOptionName(absl::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
  return absl::StrReplaceAll(word.substr(0, word.find('=')), {{"_", "-"}});
}

std::vector<std::string> LongOptionNames(const Syntax& syntax) {
  std::vector<std::string> names = {"help"};
  for (const Option& option : syntax.options) {
    for (const std::string& name : OptionNames(option)) {
      if (absl::StartsWith(name, "--")) names.push_back(name.substr(2));
    }
  }
  return names;
}

std::string OptionAdvice(absl::string_view command, const Syntax& syntax, absl::string_view word) {
  const std::string bare = BareOptionName(word);
  const std::vector<std::string> names = LongOptionNames(syntax);
  const bool launches = syntax.trailing != nullptr;
  if (const char* advice = AdviceFor(kOptionHabits, bare); advice != nullptr && launches) {
    return advice;
  }
  if (bare.size() > 1) {
    const std::string nearest = Nearest(bare, names);
    if (!nearest.empty()) return absl::StrCat("did you mean --", nearest, "?");
  }
  return absl::StrCat("see 'muster ", command, " --help', ",
                      launches ? "or move it after the command if it is the command's"
                               : "or put -- before a word that is not an option");
}

}  // namespace

bool IsForeignOption(absl::string_view word) {
  return AdviceFor(kOptionHabits, BareOptionName(word)) != nullptr;
}

absl::Status UnknownOption(absl::string_view command, const Syntax& syntax,
                           absl::string_view word) {
  return InvalidArgument(command, " has no option ", Quoted(word.substr(0, word.find('='))), "; ",
                         OptionAdvice(command, syntax, word));
}

absl::Status UnknownCommand(const std::vector<std::string>& words) {
  const std::string& word = words[0];
  const auto later = std::find_if(words.begin(), words.end(), FindCommand);
  if (absl::StartsWith(word, "-") && later != words.end()) {
    return InvalidArgument("options go after the command; put ", Quoted(word), " after 'muster ",
                           *later, "'");
  }
  std::vector<std::string> names = {"help"};
  for (const CommandEntry* command : ListedCommands()) names.emplace_back(command->name);
  const char* habit = AdviceFor(kCommandHabits, word);
  const std::string meant = habit != nullptr ? habit : Nearest(word, names);
  if (habit == nullptr && (absl::StartsWith(word, "-") || meant.empty())) {
    return InvalidArgument(Quoted(word),
                           " is not a command; start a job like 'muster run -n 4 -- python "
                           "train.py', or see 'muster --help'");
  }
  return InvalidArgument(Quoted(word), " is not a command; did you mean 'muster ", meant, "'?");
}

}  // namespace muster
