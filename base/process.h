// Plumbing for this process and those that it starts.
#pragma once

#include <string>
#include <vector>

namespace muster {

// Pointers into `words`, and a null after them, as exec takes them.
std::vector<char*> ExecArray(const std::vector<std::string>& words);

// From now on a thread that cannot be started ends the process with one line and
// `exit_status`, where it would have aborted.
void ExplainThreadShortage(int exit_status);

}  // namespace muster
