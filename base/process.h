// Plumbing for this process and those that it starts.
#pragma once

#include <sys/resource.h>

#include <string>
#include <vector>

namespace muster {

// Returns pointers into `words`, and a null after them, as exec takes them.
std::vector<char*> ExecArray(const std::vector<std::string>& words);

// Returns the soft and the hard limit on open files.
rlimit OpenFileLimit();

// Raises the soft limit to the hard one, and returns the limit that is then in force.
int RaiseOpenFileLimit();

// From now on a thread that cannot be started ends the process with one line and
// `exit_status`, where it would have aborted.
void ExplainThreadShortage(int exit_status);

}  // namespace muster
