#pragma once

#include <optional>
#include <string>
#include <vector>

#include "service/core/membership/roster.h"

namespace muster {

// What has happened in a job's lifecycle since its last step. Job::Step() acts on the fields in the
// order in which they stand here.
struct StepOutcome {
  // Lifecycle::WantedOf() has changed for every member, or for those listed.
  bool all_wants_changed = false;
  std::vector<const Member*> wants_changed;
  // What a gathering attempt waits for may have changed.
  bool gathering_changed = false;
  // The attempt has been placed.
  bool placed = false;
  std::vector<v1::TaskId> exited;
  // Set once in an attempt, to the reason, when nothing that a task waits for can come any more.
  std::optional<std::string> failure;
  // Set when the attempt is over. With `restart`, none of its tasks can be running, and the job
  // goes on with Lifecycle::Restart(). Otherwise this is the job's verdict.
  std::optional<v1::Verdict> verdict;
  bool restart = false;
};

}  // namespace muster
