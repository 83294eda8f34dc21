// One option of a command, as data: the parser, --help, the manual, completion
// and job files all read the same table.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"

namespace muster {

struct Option {
  // Such as "-f,--follow". A name without a dash, such as "JOB", is positional.
  std::string names;
  // Such as "FILE". Empty for a flag, and for a positional.
  std::string value_name;
  // One line that ends with the default, if there is one: "... (30s)".
  std::string help;
  // Called for each use, in order; a flag gets "true". The caller puts the
  // option's name before an error's message.
  std::function<absl::Status(const std::string& value)> set;
  bool repeatable = false;
  bool required = false;
  // A heading in --help. Empty: "Options".
  std::string group;
};

// Setters for the plain cases. The target must outlive the option.
inline auto Store(std::string& target) {
  return [&target](const std::string& value) {
    target = value;
    return absl::OkStatus();
  };
}
inline auto Store(bool& target) {
  return [&target](const std::string& value) {
    target = value == "true";
    return absl::OkStatus();
  };
}
// Store(grace, ParseDuration) keeps what `parse` makes of the value.
template <typename Target, typename Parse>
auto Store(Target& target, Parse parse) {
  return [&target, parse](const std::string& value) {
    auto parsed = parse(value);
    if (!parsed.ok()) return parsed.status();
    target = *std::move(parsed);
    return absl::OkStatus();
  };
}

}  // namespace muster
