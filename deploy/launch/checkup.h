// Gathers what `muster doctor` reports, by the same ways that a launch takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/plan/plan.h"

namespace muster {

struct Checkup {
  std::string name;
  bool local = false;
  // Unset if the host could not be examined, for the reason in `error`.
  std::optional<Findings> findings;
  std::string error;
  // Muster got as far as a shell there.
  bool logged_in = false;
  // How far its clock is certainly ahead of this host's.
  absl::Duration clock_skew;
  // Other hosts by their places in the list: those whose ports it tried, and those
  // of them that it could not reach.
  std::vector<int> tried;
  std::vector<int> unreached;
};

// "n1, n2 and 90 more".
std::string ListHostNames(std::vector<std::string> names);

// One for each of the plan's hosts. A login may take up to `patience`. The process
// must have one thread.
absl::StatusOr<std::vector<Checkup>> CheckHosts(const Plan& plan, absl::Duration patience);

}  // namespace muster
