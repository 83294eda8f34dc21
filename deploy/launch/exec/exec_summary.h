// How the command of `muster exec` ended on each host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deploy/launch/launch.pb.h"

namespace muster {

struct ExecOutcome {
  // Returns the command's status as a shell reports it, 124 if it timed out, or 125 if it did not
  // run or its end is unknown.
  int ExitCode() const;

  std::string host;
  // Whether the host was asked to run the command.
  bool asked = false;
  // If the host has not said how the command ended, `error` says why, or else it was given up.
  std::optional<ExecReport::End> end;
  std::string error;
};

// Returns the text that closes the output, without a last newline: a count, and then a line for
// each outcome, with its hosts.
std::string FormatExecSummary(const std::vector<ExecOutcome>& outcomes);
// Returns a line of JSON for each host.
std::string FormatExecJson(const std::vector<ExecOutcome>& outcomes);

}  // namespace muster
