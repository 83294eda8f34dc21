#include "tools/cli/parsing/parser.h"

#include <getopt.h>

#include <algorithm>
#include <deque>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "base/process.h"
#include "base/text.h"
#include "tools/cli/parsing/suggestions.h"

namespace muster {
namespace {

struct OptionUse {
  const Option* option;
  std::string value;
  // The whole word that names the option, such as "-n4".
  std::string word;
};

struct SplitLine {
  std::vector<OptionUse> uses;
  std::vector<std::string> operands;
  std::vector<std::string> unknown;
  bool help = false;
};

// A command's options in the two forms that getopt_long() takes.
struct GetoptTables {
  explicit GetoptTables(const Syntax& syntax) {
    for (const Option& entry : syntax.options) {
      if (entry.IsPositional()) continue;
      const bool is_flag = entry.value_name.empty();
      for (const std::string& name : entry.Names()) {
        if (name.starts_with("--")) {
          // A flag may be written --name=true or --name=false.
          long_options.push_back({long_names.emplace_back(name.substr(2)).c_str(),
                                  is_flag ? optional_argument : required_argument});
        } else {
          absl::StrAppend(&short_options, name.substr(1), is_flag ? "" : ":");
        }
      }
    }
    long_options.push_back({});
  }

  // "-" returns operands in their place, and ":" tells a missing value from an unknown option.
  // Each digit takes the rest of its word, so that a negative number comes back whole.
  std::string short_options = "-:h0::1::2::3::4::5::6::7::8::9::";
  std::vector<option> long_options = {{"help", optional_argument}};
  std::deque<std::string> long_names;
};

absl::StatusOr<SplitLine> SplitOptions(const Syntax& syntax, std::vector<std::string> words) {
  constexpr int kOperand = 1;
  const GetoptTables tables(syntax);
  words.insert(words.begin(), "muster");
  const std::vector<char*> argv = ExecArray(words);
  SplitLine line;
  // getopt_long() is given the words from this one on, and begins afresh when `optind` is 0.
  int start = 0;
  optind = 0;
  while (syntax.trailing == nullptr || line.operands.empty()) {
    const int position = start + std::max(optind, 1);
    const int found =
        getopt_long(static_cast<int>(words.size()) - start, &argv[start],
                    tables.short_options.c_str(), tables.long_options.data(), nullptr);
    if (found == -1) break;
    const std::string& word = words[position];
    if (found == kOperand || absl::ascii_isdigit(word[1])) {
      line.operands.push_back(word);
      continue;
    }
    // getopt_long() accepts abbreviations, so the name is looked up as it was typed.
    const char letter = static_cast<char>(found == ':' ? optopt : found);
    const std::string name =
        word.starts_with("--") ? word.substr(0, word.find('=')) : std::string{'-', letter};
    const Option* option = FindOption(syntax, name);
    if (name == "-h" || name == "--help") {
      line.help = true;
    } else if (option == nullptr) {
      // The rest of a word such as "-version" must not be read as more options.
      line.unknown.push_back(word);
      start = position;
      optind = 0;
    } else if (found == ':') {
      return InvalidArgument(Printable(word), " needs a value");
    } else {
      line.uses.push_back({option, optarg == nullptr ? "true" : optarg, word});
    }
  }
  line.operands.insert(line.operands.end(), words.begin() + start + optind, words.end());
  return line;
}

absl::Status ApplyOption(absl::string_view command, const Syntax& syntax, const OptionUse& use) {
  const std::vector<std::string> names = use.option->Names();
  if (use.option->value_name.empty() && use.value != "true" && use.value != "false") {
    return InvalidArgument(names.back(), " takes no value; leave out ", Quoted("=" + use.value));
  }
  // "-np" is mpirun's option, not -n with the value "p".
  if (!use.value.empty() && use.word == names.front() + use.value && IsForeignOption(use.word)) {
    return UnknownOption(command, syntax, use.word);
  }
  // In `-n $N --` with N unset, the next word was taken for the value.
  const absl::Status set = use.option->set(use.value);
  const bool ends_options = use.value == "--" && syntax.trailing != nullptr;
  if (ends_options || (!set.ok() && use.value.starts_with("--"))) {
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
    if (!option.IsPositional()) continue;
    if (next == operands.end() && option.required) return wrong(option.names, " is missing");
    for (bool more = true; more && next != operands.end(); more = option.repeatable) {
      RETURN_IF_ERROR(option.set(*next++));
    }
  }
  if (syntax.trailing != nullptr) {
    syntax.trailing->assign(next, operands.end());
  } else if (next != operands.end()) {
    return wrong(Quoted(*next), " is one word too many",
                 FindOption(syntax, "--task") != nullptr ? " (tasks go after --task)" : "");
  }
  return absl::OkStatus();
}

}  // namespace

const Option* FindOption(const Syntax& syntax, absl::string_view name) {
  for (const Option& option : syntax.options) {
    if (!option.IsPositional() && absl::c_linear_search(option.Names(), name)) return &option;
  }
  return nullptr;
}

absl::StatusOr<Parsed> ParseCommandLine(absl::string_view command, const Syntax& syntax,
                                        const std::vector<std::string>& words) {
  ASSIGN_OR_RETURN(const SplitLine line, SplitOptions(syntax, words));
  if (!line.unknown.empty()) return UnknownOption(command, syntax, line.unknown[0]);
  if (line.help) return Parsed::kHelp;

  for (const OptionUse& use : line.uses) RETURN_IF_ERROR(ApplyOption(command, syntax, use));
  RETURN_IF_ERROR(FillPositionals(command, syntax, line.operands));
  return Parsed::kRun;
}

}  // namespace muster
