// The near end of `muster exec`. It has a session on each host as a launch does, but no server and
// no job: the output comes back over the sessions, and nothing is stored.
#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/logs/render_options.h"
#include "deploy/launch/launch.pb.h"
#include "deploy/plan/plan.h"

namespace muster {

struct ExecSettings {
  // It has one program.
  Plan plan;
  ExecRequest request;
  absl::Duration login_timeout;
  RenderOptions render;
};

// Runs the program once on each host, shows the output and a summary, and returns the exit status.
// The process must have one thread. A thread may still be blocked on return, so _exit() afterwards.
absl::StatusOr<int> ExecOnHosts(ExecSettings settings);

}  // namespace muster
