// Weighs the evidence when no failure explains itself: tasks have only reported trouble with a
// peer, or have all fallen silent. It names a task only on evidence, and otherwise lists suspects.
#pragma once

#include <optional>
#include <string>

#include "service/core/attempt/attempt.h"
#include "service/core/verdict/sightings.h"

namespace muster {

// A hang that was seen before any task failed.
struct EarlierHang {
  // The tasks that the others waited for, and the words of Hang.summary.
  TaskList awaited;
  std::string summary;
  v1::Stacks stacks;
};

// All that is known, besides the tasks' own states.
struct Evidence {
  // The tasks that failed with an error about a peer, in the order in which that was heard.
  TaskList victims;
  // An agent has stopped a task without an order.
  bool stopped_unasked = false;
  // Set to --stall-timeout if no task has printed for that long.
  std::optional<absl::Duration> stall;
  Sightings sightings;
  // How long the living tasks were watched, and whether that was as long as they may be.
  absl::Duration watched_for;
  bool watched_to_the_limit = false;
  std::optional<EarlierHang> earlier_hang;
};

// Whether watching the living tasks for longer may yet change the verdict. It costs O(tasks).
bool NeedsMoreTime(const Attempt& attempt, const Evidence& evidence);

// Judges an attempt that has no other cause. It costs O(tasks), and blames the first of these that
// exists:
//   1. A task that had raised an error of its own, and was still exiting.
//   2. Tasks that reported a fault of their host.
//   3. Tasks that the others' errors name.
//   4. After a time-out or a stall: tasks that were not waiting.
//   5. Tasks that had exited 0.
//   6. After a time-out: tasks that an earlier hang showed the others waiting for.
//   7. A task whose own error followed one about a peer, but came before everyone else's.
// Except in 1, the tasks must be one, or at most half of the job.
v1::Verdict Judge(const Attempt& attempt, const Evidence& evidence);

}  // namespace muster
