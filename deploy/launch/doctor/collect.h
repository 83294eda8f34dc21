// Logs in to each host as a launch does, and collects what `muster doctor` reports.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/plan/plan.h"

namespace muster {

struct HostResult {
  std::string name;
  bool local = false;
  // This is unset if the host could not be probed, and `error` then says why.
  std::optional<HostFindings> findings;
  std::string error;
  // Whether Muster got as far as a shell there.
  bool logged_in = false;
  // The host's clock is at least this far ahead of the launcher's, or behind it if negative.
  absl::Duration clock_skew;
  // The indices of the other hosts whose ports it tried, and of those that it could not reach.
  std::vector<int> tried;
  std::vector<int> unreached;
  // Those at which it reached the task's port, but not an ephemeral one.
  std::vector<int> unreached_ephemeral;
  // Whether its connection to the launcher came from another address than its own.
  bool behind_nat = false;
};

// `muster doctor` names at most this many hosts in one line.
inline constexpr size_t kMaxHostsListed = 8;

// Returns a result for each of the plan's hosts, in their order. The process must have one thread.
absl::StatusOr<std::vector<HostResult>> CollectHostResults(const Plan& plan,
                                                           absl::Duration login_timeout);

}  // namespace muster
