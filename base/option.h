// One option of a command, as data. The parser, --help, the manual, completion and job files all
// read the same table of these.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/status.h"

namespace muster {

struct Option {
  bool IsPositional() const { return !names.starts_with('-'); }
  // Returns each spelling, such as {"-f", "--follow"}.
  std::vector<std::string> Names() const { return absl::StrSplit(names, ','); }
  // Returns the last name without its dashes, which is the option's key in a job file.
  std::string Key() const {
    return names.substr(names.find_first_not_of('-', names.rfind(',') + 1));
  }

  // Such as "-f,--follow". A name without a dash, such as "JOB", is positional.
  std::string names;
  // Such as "FILE". It is empty for a flag, and for a positional.
  std::string value_name;
  // One line that ends with the default, if there is one: "... (30s)". Empty hides the option.
  std::string help;
  // This is called for each use, in order. A flag gets "true" or "false". The caller puts the
  // option's name before an error's message.
  std::function<absl::Status(const std::string& value)> set;
  bool repeatable = false;
  // Only a positional can be required.
  bool required = false;
  // The heading under which --help lists the option. Empty means "Options".
  std::string group;
};

// Adds `options` to `table`, under the heading `group`.
inline void AddOptions(std::vector<Option>& table, const char* group, std::vector<Option> options) {
  for (Option& option : options) table.emplace_back(std::move(option)).group = group;
}

// The parsers of a value that may be any text, and of a flag's.
inline absl::StatusOr<std::string> AnyText(const std::string& text) { return text; }
inline absl::StatusOr<bool> ParseFlag(const std::string& text) { return text == "true"; }

// These make an option's setter. Store(grace, ParseDuration) keeps what `parse` makes of the last
// value, and AppendTo() keeps each. The target must outlive the option.
template <typename Target, typename Parse = decltype(&AnyText)>
auto Store(Target& target, Parse parse = AnyText) {
  return [&target, parse](const std::string& value) -> absl::Status {
    ASSIGN_OR_RETURN(target, parse(value));
    return absl::OkStatus();
  };
}
inline auto Store(bool& target) { return Store(target, ParseFlag); }
template <typename Item, typename Parse = decltype(&AnyText)>
auto AppendTo(std::vector<Item>& items, Parse parse = AnyText) {
  return [&items, parse](const std::string& value) {
    return Store(items.emplace_back(), parse)(value);
  };
}

}  // namespace muster
