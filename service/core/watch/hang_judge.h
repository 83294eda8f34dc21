// Reads from a job's stacks who waits for whom.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/watch.pb.h"

namespace muster {

struct HangFinding {
  // How long the first task has waited for the suspects. If all wait, it is how long the last has.
  absl::Duration waited;
  // Healthy jobs often look like this for a while: a task is importing modules, or all tasks are in
  // one long call that is not known to be a wait.
  bool often_harmless = false;
  // The tasks that the others wait for. It is empty if the stacks cannot tell.
  std::vector<v1::TaskId> suspects;
  // Says who is where, as in Hang.summary.
  std::string summary;
  // Identifies where in the program the suspects left the others, so that the same checkpoint or
  // evaluation is recognised the next time.
  std::string place;
};

// Returns nothing unless some task with a rank has waited for its peers for a second or more.
// Marks the suspects in `stacks`, and moves them to its front. `exited` are the tasks with a rank
// whose commands have ended.
//
// The suspects are the first of these that exist:
//   1. Tasks that are stopped.
//   2. Tasks that do not wait, and among those the stuck ones before the ones that run.
//   3. If all wait and none is missing, those that are not where a majority is.
std::optional<HangFinding> JudgeHang(v1::Stacks& stacks, const std::vector<v1::TaskId>& exited);

}  // namespace muster
