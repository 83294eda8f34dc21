// What --help prints. The manual and completion are made of the same pieces.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "tools/cli/command.h"

namespace muster {

inline constexpr char kTagline[] = "Muster starts a distributed training job and keeps it in view.";

struct OptionGroup {
  std::string heading;
  std::vector<const Option*> options;
};

// The positionals, then the options under their headings in order of first use.
// An option without help is hidden.
std::vector<OptionGroup> GroupOptions(const Syntax& syntax);
// "-H, --hosts HOSTS".
std::string OptionLabel(const Option& option);

std::vector<Syntax::Example> OverviewExamples();
std::string OverviewHelp();
std::string CommandHelp(absl::string_view name, const Syntax& syntax);

}  // namespace muster
