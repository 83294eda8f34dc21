// Finds and kills what is left of a job's tasks when their agent and their keeper are both dead.
//
// Every process of a task carries a mark that names its job and its keeper. The mark is the soft
// RLIMIT_LOCKS, which Linux does not enforce. Unlike a parent, a session or a variable, it stays
// through a daemon's start and `env -i`. Nothing but a fork passes it on, and reading it never
// waits for the process. No pid is remembered, so a reused one is never taken for the job's. A
// process is spared if its keeper may be alive but cannot be inspected.
#pragma once

#include "absl/strings/string_view.h"

namespace muster {

// Marks this process as an agent of the job, which is a name or an id. Under a hard limit on locks
// there are no marks, and the functions below find nothing.
void MarkAsAgent(absl::string_view job);
// Marks this process, which an agent has started, as a keeper. Its descendants inherit that mark.
void MarkAsKeeper();

// Kills the job's processes whose keeper is dead. A keeper whose agent is dead is continued, in
// case it was paused, so that it stops its task. Returns once no process is left without a signal.
void KillLeftovers(absl::string_view job);
// Does the same until each keeper without an agent has ended, since one may yet be killed. It takes
// as long as their finalizers do.
void ClearAfterDeadAgent(absl::string_view job);

}  // namespace muster
