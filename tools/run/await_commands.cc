#include "tools/run/await_commands.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/status.h"
#include "proto/shape.h"

namespace muster {
namespace {

// A shell or an interpreter starts even if its program is missing, and needs this long to say so.
constexpr absl::Duration kFailureWindow = absl::Milliseconds(300);
// WatchJob does not tell when a task starts, so the job is polled at most this far apart.
constexpr absl::Duration kLongestPollInterval = absl::Milliseconds(250);

bool StartedWell(const v1::TaskStatus& task) {
  const v1::TaskState& state = task.state();
  if (task.lost()) return false;
  if (!state.has_exit()) return state.phase() == v1::TaskState::RUNNING;
  const v1::Exit& exit = state.exit();
  return exit.step() == v1::Exit::COMMAND && (exit.code() == 0 || exit.induced());
}

bool AllCommandsStarted(const v1::JobStatus& job) {
  return !job.tasks().empty() && std::ranges::all_of(job.tasks(), [&](const v1::TaskStatus& task) {
    const int role = FindRole(job.shape(), task.task().role());
    return StartedWell(task) || job.shape().roles(role).kind() == v1::Role::SIDECAR;
  });
}

}  // namespace

absl::StatusOr<bool> AwaitCommands(const Client& job) {
  absl::Duration interval = absl::Milliseconds(2);
  // The attempt whose commands had all started at the last look, or -1.
  int started = -1;
  while (true) {
    ASSIGN_OR_RETURN(const v1::JobStatus status, job.GetJob());
    if (status.has_verdict()) return false;
    if (!AllCommandsStarted(status)) {
      started = -1;
      interval = std::min(2 * interval, kLongestPollInterval);
    } else if (started == status.attempt()) {
      return true;
    } else {
      started = status.attempt();
    }
    absl::SleepFor(started >= 0 ? kFailureWindow : interval);
  }
}

}  // namespace muster
