// Shell completion. Each shell's script only asks `muster complete`, so there is
// one set of rules, and it cannot fall behind the binary.
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "base/text.h"
#include "tools/cli/command.h"
#include "tools/cli/job_lookup/locator.h"
#include "tools/cli/parsing/parser.h"

namespace muster {
namespace {

constexpr char kBashCompletion[] = R"sh(_muster() {
  # bash splits words at = and :, which would hide whose value they are.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<< "$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  mapfile -t COMPREPLY < <("$1" complete -- "${words[@]:1}" 2>/dev/null)
  # bash replaces only what follows the last = of a name such as lr=1e-3.
  [[ ${words[-1]} == *=* && $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#"${words[-1]%=*}="}")
  return 0
}
complete -o default -o bashdefault -F _muster muster
)sh";

constexpr char kZshCompletion[] = R"sh(#compdef muster
_muster() {
  local -a found
  found=(${(f)"$($words[1] complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
if [[ $funcstack[1] == _muster ]]; then _muster "$@"; else compdef _muster muster; fi
)sh";

constexpr char kFishCompletion[] = R"sh(function __muster_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l found ($words[1] complete -- $words[2..] "$current" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$current"
    end
end
complete -c muster -f -a '(__muster_complete)'
)sh";

class CompletionCommand : public Command {
 public:
  Syntax Describe() override {
    return {.usage = "bash|zsh|fish",
            .description =
                "Prints a script that completes commands, options and the names of jobs. "
                "The packages install these scripts.",
            .options = {{"SHELL", "", "bash, zsh or fish", Store(shell_), false, true}},
            .examples = {{"In ~/.bashrc", "source <(muster completion bash)"},
                         {"In fish's config.fish", "muster completion fish | source"}}};
  }

  absl::StatusOr<int> Run() override {
    const char* script = shell_ == "bash"   ? kBashCompletion
                         : shell_ == "zsh"  ? kZshCompletion
                         : shell_ == "fish" ? kFishCompletion
                                            : nullptr;
    if (script == nullptr) {
      return InvalidArgument("there is no completion for ", Quoted(shell_),
                             "; use bash, zsh or fish");
    }
    return PrintResult(script);
  }

 private:
  std::string shell_;
};

using Candidates = std::set<std::string>;

// Returns what a value called `kind` in --help may be.
Candidates ValueCandidates(absl::string_view kind) {
  if (kind == "SHELL") return {"bash", "fish", "zsh"};
  if (kind == "SIGNAL") {
    return {"CONT", "HUP", "INT", "KILL", "QUIT", "STOP", "TERM", "USR1", "USR2"};
  }
  // The choices are in lower case, and a placeholder such as the N of "N|gpu" is not.
  if (absl::StrContains(kind, '|')) {
    Candidates choices = absl::StrSplit(kind, '|');
    std::erase_if(choices, [](const std::string& word) { return absl::ascii_isupper(word[0]); });
    return choices;
  }
  Candidates names;
  if (kind != "JOB") return names;
  // An error has no place in the middle of a command line, so it only means no candidates.
  for (const v1::JobStatus& job : Locator().List().value_or(std::vector<v1::JobStatus>())) {
    names.insert(job.name().empty() ? job.id() : job.name());
  }
  return names;
}

// Returns what the last of `words` may be. They follow a command's name.
Candidates ArgumentCandidates(const Syntax& syntax, absl::Span<const std::string> words) {
  size_t operands = 0;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    const Option* option = FindOption(syntax, words[i]);
    if (option != nullptr && !option->value_name.empty()) {
      if (++i + 1 == words.size()) return ValueCandidates(option->value_name);
    } else if (words[i] == "--" || !absl::StartsWith(words[i], "-")) {
      if (syntax.trailing != nullptr) return {};
      ++operands;
    }
  }
  const bool wants_option = absl::StartsWith(words.back(), "-");
  Candidates names;
  if (wants_option) names.insert("--help");
  for (const Option& option : syntax.options) {
    if (option.IsPositional()) {
      const bool is_next = operands-- == 0 || option.repeatable;
      if (is_next && !wants_option) return ValueCandidates(option.names);
    } else if (wants_option && !option.help.empty()) {
      names.insert(option.Names().back());
    }
  }
  return names;
}

class CompleteCommand : public Command {
 public:
  Syntax Describe() override {
    return {.usage = "-- WORD...",
            .description =
                "Prints what the last word of a command line may become. With no "
                "answer, a shell offers files.",
            .trailing = &words_};
  }

  absl::StatusOr<int> Run() override {
    if (words_.empty()) words_.emplace_back();
    std::string text;
    for (const std::string& candidate : Find()) {
      if (absl::StartsWith(candidate, words_.back())) absl::StrAppend(&text, candidate, "\n");
    }
    return PrintResult(text);
  }

 private:
  Candidates Find() const {
    Candidates names;
    if (words_.size() == 1 || words_[0] == "help") {
      for (const CommandEntry* command : ListedCommands()) names.insert(command->name);
      if (absl::StartsWith(words_.back(), "-")) names = {"--help", "--version"};
    } else if (const CommandEntry* entry = FindCommand(words_[0])) {
      const std::unique_ptr<Command> command = entry->make();
      names = ArgumentCandidates(command->Describe(), absl::MakeConstSpan(words_).subspan(1));
    }
    return names;
  }

  std::vector<std::string> words_;
};

const CommandEntry kCompletion = {"completion", "Print a shell's completion script",
                                  Make<CompletionCommand>};
const CommandEntry kComplete = {"complete", "", Make<CompleteCommand>};

}  // namespace
}  // namespace muster
