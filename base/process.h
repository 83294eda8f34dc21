// Plumbing for this process and those that it starts.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

// Returns pointers into `words`, and a null after them, as exec takes them.
std::vector<char*> ExecArray(const std::vector<std::string>& words);

// Returns the soft and the hard limit on open files.
rlimit OpenFileLimit();

// Raises the soft limit to the hard one, and returns the limit that is then in force.
int RaiseOpenFileLimit();

// Fails if the process is gone, or /proc hides it.
absl::StatusOr<pid_t> ParentOfProcess(pid_t pid);

// From now on a thread that cannot be started ends the process with one line and
// `exit_status`, where it would have aborted.
void ExplainThreadShortage(int exit_status);

}  // namespace muster
