#pragma once

namespace muster {

// Prepares the process and its libraries to run a command. It starts no thread,
// and leaves the environment and the signals as inherited, for the tasks' sake.
// With MUSTER_DEBUG set, diagnostics go to stderr; otherwise nowhere.
void SetUpProcess();

}  // namespace muster
