#include "tools/cli/help/help.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/report/style.h"

namespace muster {
namespace {

constexpr size_t kHelpColumn = 28;
// On a terminal narrower than this, an option's text goes below its name.
constexpr size_t kNarrowestTwoColumns = 60;

size_t HelpWidth() {
  const int columns = Style::Of(STDOUT_FILENO).columns;
  return columns == 0 ? 100 : std::min(columns, 100);
}

// Appends `text` to `line` and wraps it. Further lines are indented by the length of `line`.
std::string WrapHelp(std::string line, absl::string_view text) {
  const size_t indent = line.size();
  const size_t width = HelpWidth();
  std::string lines;
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
    if (line.size() > indent && line.size() + 1 + word.size() > width) {
      absl::StrAppend(&lines, line, "\n");
      line.assign(indent, ' ');
    }
    absl::StrAppend(&line, line.size() > indent ? " " : "", word);
  }
  return absl::StrCat(lines, line, "\n");
}

std::string OptionHelp(const Option& option) {
  std::string label = absl::StrCat("  ", OptionLabel(option));
  const size_t column = HelpWidth() < kNarrowestTwoColumns ? 4 : kHelpColumn;
  if (label.size() + 2 > column) {
    return absl::StrCat(label, "\n", WrapHelp(std::string(column, ' '), option.help));
  }
  label.resize(column, ' ');
  return WrapHelp(label, option.help);
}

std::string ExamplesHelp(const std::vector<Syntax::Example>& examples) {
  return examples.empty() ? "" : "\nExamples:\n" + FormatExamples(examples, "  ");
}

}  // namespace

std::vector<OptionGroup> GroupOptions(const Syntax& syntax) {
  std::vector<OptionGroup> groups = {{"Arguments"}};
  for (const Option& option : syntax.options) {
    if (option.help.empty()) continue;
    std::string heading = option.group.empty() ? "Options" : option.group;
    if (option.IsPositional()) heading = "Arguments";
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const OptionGroup& known) { return known.heading == heading; });
    if (group == groups.end()) group = groups.insert(group, {heading});
    group->options.push_back(&option);
  }
  std::erase_if(groups, [](const OptionGroup& group) { return group.options.empty(); });
  return groups;
}

std::string OptionLabel(const Option& option) {
  return absl::StrCat(absl::StrJoin(option.Names(), ", "), option.value_name.empty() ? "" : " ",
                      option.value_name);
}

std::string FormatExamples(const std::vector<Syntax::Example>& examples, absl::string_view indent) {
  std::string text;
  for (const Syntax::Example& example : examples) {
    absl::StrAppend(&text, indent, "# ", example.what, "\n", indent, example.command, "\n");
  }
  return text;
}

std::vector<Syntax::Example> OverviewExamples() {
  return {{"Four tasks on this host", "muster run -n 4 -- python train.py"},
          {"One task for each GPU of 16 hosts, over ssh",
           "muster run -H 'gpu[01-16]' --per-host gpu -- python train.py"},
          {"From another terminal: what is the latest job doing?", "muster status --watch"}};
}

std::string OverviewHelp() {
  std::string text = absl::StrCat(kTagline, "\n\nUsage: muster COMMAND [OPTIONS]\n\nCommands:\n");
  for (const CommandEntry* command : ListedCommands()) {
    absl::StrAppendFormat(&text, "  %-12s%s\n", command->name, command->summary);
  }
  return absl::StrCat(text, ExamplesHelp(OverviewExamples()),
                      "\n'muster COMMAND --help' describes a command.\n"
                      "'muster --version' prints the version.\n");
}

std::string CommandHelp(absl::string_view name, const Syntax& syntax) {
  std::string text = absl::StrCat("Usage: muster ", name, " ", syntax.usage, "\n\n",
                                  WrapHelp("", syntax.description));
  for (const OptionGroup& group : GroupOptions(syntax)) {
    absl::StrAppend(&text, "\n", group.heading, ":\n");
    for (const Option* option : group.options) text += OptionHelp(*option);
  }
  return text + ExamplesHelp(syntax.examples);
}

}  // namespace muster
