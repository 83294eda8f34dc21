#include "tools/cli/parsing/parser.h"

#include <algorithm>
#include <map>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/parsing/suggestions.h"

namespace muster {
namespace {

// CLI11 would take the next word as the value of `--name=`. It is given a NUL
// instead, which no real argument can hold.
constexpr absl::string_view kEmptyValueMark("\0", 1);

std::string MarkEmptyValue(const std::string& word) {
  const bool empty_value = absl::StartsWith(word, "--") && absl::EndsWith(word, "=");
  return empty_value ? absl::StrCat(word, kEmptyValueMark) : word;
}

std::string AsTyped(absl::string_view word) {
  return std::string(absl::StripSuffix(word, kEmptyValueMark));
}

// "-" and negative numbers are ordinary words.
bool LooksLikeOption(absl::string_view word) {
  return word.size() > 1 && word[0] == '-' && !absl::ascii_isdigit(word[1]);
}

// CLI11 compares each new option with all before it, which for `run` would be
// 0.3 ms. So it is told only of those that some word could be.
bool MayBeUsed(const Option& option, const std::vector<std::string>& words) {
  for (const absl::string_view name : absl::StrSplit(option.names, ',')) {
    for (const std::string& word : words) {
      const bool in_cluster = name.size() == 2 && LooksLikeOption(word) && word[1] != '-' &&
                              absl::StrContains(word, name[1]);
      if (in_cluster || absl::StartsWith(word, name)) return true;
    }
  }
  return false;
}

struct OptionUse {
  const Option* option;
  std::string value;
};

struct SplitLine {
  std::vector<OptionUse> uses;
  // Ordinary words, unknown options and "--", in order.
  std::vector<std::string> rest;
  bool help = false;
};

absl::StatusOr<SplitLine> SplitOptions(const Syntax& syntax,
                                       const std::vector<std::string>& words) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  app.prefix_command(syntax.trailing != nullptr);
  const CLI::Option* help = app.add_flag("-h,--help");
  std::map<const CLI::Option*, const Option*> declared;
  for (const Option& option : syntax.options) {
    if (IsPositional(option) || !MayBeUsed(option, words)) continue;
    CLI::Option* added =
        option.value_name.empty() ? app.add_flag(option.names) : app.add_option(option.names);
    declared[added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)] = &option;
  }

  std::vector<std::string> reversed(words.size());
  std::transform(words.rbegin(), words.rend(), reversed.begin(), MarkEmptyValue);
  try {
    app.parse(std::move(reversed));
  } catch (const CLI::ParseError&) {
    // With no checks declared, only the end of the line can come too soon.
    return InvalidArgument(Printable(words.back()), " needs a value");
  }

  SplitLine line{.help = help->count() > 0};
  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* used : app.parse_order()) {
    if (used != help)
      line.uses.push_back({declared[used], AsTyped(used->results()[taken[used]++])});
  }
  for (const std::string& word : app.remaining()) line.rest.push_back(AsTyped(word));
  return line;
}

// CLI11 reads "-hostfile" as -h and -ostfile. This finds the word again.
const std::string& WholeWord(const std::string& piece, const std::vector<std::string>& words) {
  const auto whole = std::find_if(words.begin(), words.end(), [&](const std::string& word) {
    return LooksLikeOption(word) && absl::EndsWith(word, piece.substr(1));
  });
  return whole == words.end() ? piece : *whole;
}

absl::Status ApplyOption(absl::string_view command, const Syntax& syntax, const OptionUse& use,
                         const std::vector<std::string>& words) {
  const std::vector<std::string> names = OptionNames(*use.option);
  if (use.option->value_name.empty() && use.value != "true" && use.value != "false") {
    return InvalidArgument(names.back(), " takes no value; leave out ",
                           Quoted(absl::StrCat("=", use.value)));
  }
  // "-np" is mpirun's option, not -n with the value "p".
  const std::string glued = names.front() + use.value;
  if (!use.value.empty() && IsForeignOption(glued) &&
      std::find(words.begin(), words.end(), glued) != words.end()) {
    return UnknownOption(command, syntax, glued);
  }
  // As from `-n $N --` with N unset: the next word was taken for the value.
  const absl::Status set = use.option->set(use.value);
  const bool ends_options = use.value == "--" && syntax.trailing != nullptr;
  if (ends_options || (!set.ok() && absl::StartsWith(use.value, "--"))) {
    return InvalidArgument(names.back(), " needs a value before ", Quoted(use.value), "; write ",
                           names.back(), " ", use.option->value_name);
  }
  return Annotate(set, names.back());
}

absl::Status FillPositionals(absl::string_view command, const Syntax& syntax,
                             const std::vector<std::string>& operands) {
  const auto wrong = [&](const auto&... parts) {
    return InvalidArgument(parts..., "; usage: muster ", command, " ", syntax.usage);
  };
  auto next = operands.begin();
  for (const Option& option : syntax.options) {
    if (!IsPositional(option)) continue;
    if (next == operands.end() && option.required) return wrong(option.names, " is missing");
    for (bool more = true; more && next != operands.end(); more = option.repeatable) {
      RETURN_IF_ERROR(option.set(*next++));
    }
  }
  if (syntax.trailing != nullptr) {
    syntax.trailing->assign(next, operands.end());
  } else if (next != operands.end()) {
    const bool takes_tasks = std::any_of(syntax.options.begin(), syntax.options.end(),
                                         [](const Option& one) { return one.names == "--task"; });
    if (takes_tasks) return wrong(Quoted(*next), " is one word too many (tasks go after --task)");
    return wrong(Quoted(*next), " is one word too many");
  }
  return absl::OkStatus();
}

}  // namespace

bool IsPositional(const Option& option) { return !absl::StartsWith(option.names, "-"); }

std::vector<std::string> OptionNames(const Option& option) {
  return absl::StrSplit(option.names, ',');
}

absl::StatusOr<Parsed> ParseCommandLine(absl::string_view command, const Syntax& syntax,
                                        const std::vector<std::string>& words) {
  ASSIGN_OR_RETURN(const SplitLine line, SplitOptions(syntax, words));

  std::vector<std::string> operands;
  bool options_over = false;
  for (const std::string& word : line.rest) {
    if (!options_over && word == "--") {
      options_over = true;
    } else if (!options_over && LooksLikeOption(word)) {
      return UnknownOption(command, syntax, WholeWord(word, words));
    } else {
      operands.push_back(word);
      options_over |= syntax.trailing != nullptr;
    }
  }
  if (line.help) return Parsed::kHelp;

  for (const OptionUse& use : line.uses) RETURN_IF_ERROR(ApplyOption(command, syntax, use, words));
  for (const Option& option : syntax.options) {
    if (!option.required || IsPositional(option)) continue;
    if (std::none_of(line.uses.begin(), line.uses.end(),
                     [&](const OptionUse& use) { return use.option == &option; })) {
      return InvalidArgument(command, " needs ", OptionNames(option).back(), " ", option.value_name,
                             "; see 'muster ", command, " --help'");
    }
  }
  RETURN_IF_ERROR(FillPositionals(command, syntax, operands));
  return Parsed::kRun;
}

}  // namespace muster
