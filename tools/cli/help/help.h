// What --help prints. The manual and completion are made of the same pieces.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "tools/cli/command.h"

namespace muster {

inline constexpr char kTagline[] =
    "Muster launches distributed training jobs, and tells you why they fail or hang.";

struct OptionGroup {
  std::string heading;
  std::vector<const Option*> options;
};

// Returns the positionals, then the options under their headings in order of first use.
// An option without help is hidden.
std::vector<OptionGroup> GroupOptions(const Syntax& syntax);
// Returns a label such as "-H, --hosts HOSTS".
std::string OptionLabel(const Option& option);
// Returns each example as a shell comment and a command.
std::string FormatExamples(const std::vector<Syntax::Example>& examples, absl::string_view indent);

std::vector<Syntax::Example> OverviewExamples();
std::string OverviewHelp();
std::string CommandHelp(absl::string_view name, const Syntax& syntax);

}  // namespace muster
