#include "tools/cli/parsing/suggestions.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/nearest.h"
#include "base/text.h"

namespace muster {
namespace {

// What to say to one who typed a word of another tool.
struct Suggestion {
  // The words are separated by spaces. Options are written without their leading dashes.
  const char* words;
  const char* advice;
};

constexpr Suggestion kForeignOptions[] = {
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

constexpr Suggestion kForeignCommands[] = {
    {"ps ls list", "jobs"},          {"kill cancel", "stop"},  {"tail log", "logs"},
    {"top info show", "status"},     {"launch start", "run"},  {"pdsh ssh", "exec"},
    {"gpus nodes", "hosts"},         {"set put", "broadcast"}, {"get", "wait"},
    {"-v -V -version", "--version"}, {"-help -?", "--help"},   {"remove delete", "rm"},
};

// Returns null if the table does not have the word.
const char* AdviceFor(absl::Span<const Suggestion> table, absl::string_view word) {
  for (const Suggestion& foreign : table) {
    if (absl::c_linear_search(absl::StrSplit(foreign.words, ' '), word)) return foreign.advice;
  }
  return nullptr;
}

// Returns "max-restarts" for "--max_restarts=3".
std::string BareOptionName(absl::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
  return absl::StrReplaceAll(word.substr(0, word.find('=')), {{"_", "-"}});
}

std::string OptionAdvice(absl::string_view command, const Syntax& syntax, absl::string_view word) {
  const std::string bare = BareOptionName(word);
  std::vector<std::string> names = {"help"};
  for (const Option& option : syntax.options) {
    if (absl::StrContains(option.names, "--")) names.push_back(option.Key());
  }
  const bool launches = syntax.trailing != nullptr;
  if (const char* advice = AdviceFor(kForeignOptions, bare); advice != nullptr && launches) {
    return advice;
  }
  const std::string nearest = bare.size() > 1 ? Nearest(bare, names) : "";
  if (!nearest.empty()) return absl::StrCat("did you mean --", nearest, "?");
  return absl::StrCat("see 'muster ", command, " --help', ",
                      launches ? "or move it after the command if it is the command's"
                               : "or put -- before a word that is not an option");
}

}  // namespace

bool IsForeignOption(absl::string_view word) {
  return AdviceFor(kForeignOptions, BareOptionName(word)) != nullptr;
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
  const char* foreign = AdviceFor(kForeignCommands, word);
  const std::string meant = foreign != nullptr ? foreign : Nearest(word, names);
  if (foreign == nullptr && (absl::StartsWith(word, "-") || meant.empty())) {
    return InvalidArgument(Quoted(word),
                           " is not a command; start a job like 'muster run -n 4 -- python "
                           "train.py', or see 'muster --help'");
  }
  return InvalidArgument(Quoted(word), " is not a command; did you mean 'muster ", meant, "'?");
}

}  // namespace muster
