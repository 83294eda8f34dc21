// What follows from a job's shape and policy. The server, the launcher and the agent all ask here.
#pragma once

#include <algorithm>

#include "absl/time/time.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Whether the number of nodes, and so of tasks, may differ from one attempt to the next.
inline bool IsResizable(const v1::Shape& shape) { return shape.min_nodes() != shape.max_nodes(); }

// Whether the user has given a range, of nodes or of a role's tasks.
inline bool MayChangeSize(const v1::Shape& shape) {
  return IsResizable(shape) || std::ranges::any_of(shape.roles(), [](const v1::Role& role) {
           return role.kind() != v1::Role::SIDECAR && role.min_count() > 0 &&
                  role.min_count() != role.count();
         });
}

// Whether a failed attempt may be followed by another, once `restarts` have been spent.
inline bool HasRestartLeft(const v1::Policy& policy, int restarts) {
  return restarts < policy.max_restarts();
}

// Whether to be prepared for a second attempt at all: after a failure, or in order to grow, which
// spends no restart. Only a launcher knows whether the job has spare hosts to grow onto.
inline bool MayRestart(const v1::Shape& shape, const v1::Policy& policy, bool has_spares = false) {
  return HasRestartLeft(policy, 0) || MayChangeSize(shape) || has_spares;
}

// Whether an attempt waits for resources that others have. A dry run tells what would happen now.
inline bool WaitsForFree(const v1::Policy& policy) {
  return policy.wait_free_s() > 0 && !policy.dry_run();
}

// Returns how long a task may stand still before the server looks for a hang.
inline absl::Duration NoProgressAfter(const v1::Policy& policy) {
  constexpr double kUsualSeconds = 7;
  const double timeout_s = policy.hang_timeout_s();
  return absl::Seconds(timeout_s > 0 ? std::min(timeout_s, kUsualSeconds) : kUsualSeconds);
}

}  // namespace muster
