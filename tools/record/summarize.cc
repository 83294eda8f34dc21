#include "tools/record/summarize.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr char kMask[] = "***";

bool SoundsSecret(absl::string_view name) {
  const auto ends_so = [&](const char* end) { return absl::EndsWith(name, end); };
  return std::ranges::any_of(
      std::array{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "_PASS", "KEY", "CREDENTIALS"}, ends_so);
}

// Also takes names such as hf_token and SECRET_KEY_BASE, but not TOKENIZERS_PARALLELISM.
bool HasSecretPart(absl::string_view name) {
  const std::string upper = absl::AsciiStrToUpper(name);
  const std::vector<std::string> parts = absl::StrSplit(upper, '_');
  return std::ranges::any_of(
      parts, [](const std::string& part) { return part == "PAT" || SoundsSecret("_" + part); });
}

// Whether the word is an option such as --token, --hf_token or --api-key, or a setting such as
// db.password. Training scripts also have --pad_token and --sort-key, so the list is narrow.
bool NamesCredential(absl::string_view word) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(word), {{"-", "_"}});
  const auto ends_so = [&](const char* end) { return absl::EndsWith(name, end); };
  return name == "__token" ||
         std::ranges::any_of(std::array{"hf_token", "hub_token", "api_token", "auth_token",
                                        "access_token", "api_key", "access_key", "secret_key",
                                        "wandb_key", "password", "passwd", "secret"},
                             ends_so);
}

bool IsCredentialOption(absl::string_view word) {
  return absl::StartsWith(word, "--") && NamesCredential(word);
}

// Whether the text after an option is its value, and not the next option. A token may start with
// one dash.
bool IsOptionValue(absl::string_view text) {
  return !text.empty() && !absl::StartsWith(text, "--");
}

// Returns where a secret starts, if the `=` or blank at `separator` comes before one, or else npos.
size_t FindSecretAfter(absl::string_view text, size_t separator) {
  const size_t start = text.find_last_of("= \t\n", separator - 1) + 1;
  const absl::string_view name = text.substr(start, separator - start);
  if (text[separator] == '=') {
    return SoundsSecret(name) || NamesCredential(name) ? separator + 1 : std::string::npos;
  }
  if (!IsCredentialOption(name)) return std::string::npos;
  // More blanks, and a continued line, may stand between an option and its value.
  const size_t value = std::min(text.find_first_not_of(" \t\\\n", separator), text.size());
  return IsOptionValue(text.substr(value)) ? value : std::string::npos;
}

// Masks the password in each URL such as postgres://ann:PASSWORD@db/runs.
std::string WithoutUrlPasswords(std::string text) {
  for (size_t at = text.find("://"); at != std::string::npos; at = text.find("://", at + 1)) {
    const size_t start = at + 3;
    const std::string authority = text.substr(start, text.find_first_of("/ \t\n", start) - start);
    const size_t colon = authority.find(':');
    const size_t end = authority.rfind('@');
    if (end != std::string::npos && colon < end) {
      text.replace(start + colon + 1, end - colon - 1, kMask);
    }
  }
  return text;
}

std::string OnOneLine(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"\n", "\\n"}, {"\t", " "}});
}

// Takes secrets out of text.
class SecretMask {
 public:
  SecretMask(const Plan& plan, const LauncherEnv& environment) {
    for (const std::string& variable : environment.variables) {
      const std::string name = variable.substr(0, variable.find('='));
      if (HasSecretPart(name)) Add(name, environment.Get(name));
    }
    for (const Program& program : plan.common.programs()) {
      for (const Variable& variable : program.env()) Add(variable.name(), variable.value());
    }
  }

  // Returns the shell text with $NAME for each variable's value, and with no secret assignment.
  std::string Text(absl::string_view shell_text) const { return Apply(shell_text, " \t\n;&|"); }

  // Does the same for one word, and quotes it.
  std::string Word(absl::string_view word) const {
    // A word such as "TOKEN=a b" is one assignment, and any other may be shell text.
    const bool assigns = word.find('=') < word.find(' ');
    const absl::string_view name = word.substr(0, word.find('='));
    const bool is_secret = assigns && (SoundsSecret(name) || NamesCredential(name));
    return ShellQuote(is_secret ? Apply(word, "") : Text(word));
  }

 private:
  void Add(const std::string& name, absl::string_view value) {
    // A short value, such as 1 or INFO, turns up in a command by chance.
    const size_t shortest = HasSecretPart(name) ? 4 : 8;
    if (value.size() >= shortest) names_[std::string(value)] = "$" + name;
  }

  // A secret value ends at one of `ends`, or else at its closing quote.
  std::string Apply(absl::string_view original, const char* ends) const {
    std::string text = WithoutUrlPasswords(absl::StrReplaceAll(original, names_));
    for (size_t at = 0; (at = text.find_first_of("= \t", at + 1)) != std::string::npos;) {
      const size_t value = FindSecretAfter(text, at);
      if (value == std::string::npos) continue;
      const char first = text[value];
      const size_t closing = first == '\'' || first == '"' ? text.find(first, value + 1) : value;
      const size_t end = std::min(text.find_first_of(ends, closing), text.size());
      text.replace(value, end - value, kMask);
    }
    return text;
  }

  // The key is a value.
  std::map<std::string, std::string> names_;
};

std::string DescribeProgram(const Program& program, const SecretMask& mask) {
  if (program.argv().empty()) return mask.Text(absl::StripAsciiWhitespace(program.shell_command()));
  absl::string_view previous;
  return absl::StrJoin(program.argv(), " ", [&](std::string* text, const std::string& word) {
    const bool is_secret = IsCredentialOption(previous) && IsOptionValue(word);
    absl::StrAppend(text, is_secret ? kMask : mask.Word(word));
    previous = word;
  });
}

std::string DescribePrograms(const AgentPlan& plan, const SecretMask& mask) {
  const std::string first = DescribeProgram(plan.programs(0), mask);
  bool all_equal = true;
  std::vector<std::string> by_role;
  by_role.reserve(plan.programs_size());
  for (const Program& program : plan.programs()) {
    const std::string command = DescribeProgram(program, mask);
    all_equal &= command == first;
    by_role.push_back(absl::StrCat(program.role(), ": ", command));
  }
  return all_equal ? first : absl::StrJoin(by_role, "; ");
}

std::string DescribeOption(const RunRecipe::OptionUse& use, const SecretMask& mask) {
  const std::string& value = use.value();
  if (use.name() == "--env") {
    return absl::StrCat("--env ", ShellQuote(value.substr(0, value.find('='))), "=", kMask);
  }
  if (use.is_flag()) return value == "true" ? use.name() : absl::StrCat(use.name(), "=", value);
  return absl::StrCat(use.name(), " ", mask.Word(value));
}

}  // namespace

RunSummary SummarizeRun(const RunRecipe& recipe, const Plan& plan, const LauncherEnv& environment) {
  const SecretMask mask(plan, environment);
  RunSummary run;
  run.set_name(OnOneLine(plan.name));
  run.set_started_at(ToSeconds(absl::Now()));
  run.set_command(OnOneLine(DescribePrograms(plan.common, mask)));
  run.set_options(OnOneLine(absl::StrJoin(recipe.options(), " ", [&](std::string* text, auto& use) {
    absl::StrAppend(text, DescribeOption(use, mask));
  })));
  run.set_directory(OnOneLine(recipe.directory()));
  for (const PlannedHost& host : plan.hosts) run.add_hosts(OnOneLine(host.name));
  run.set_launcher_host(OnOneLine(environment.hostname));
  return run;
}

}  // namespace muster
