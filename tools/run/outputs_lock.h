// Under --sync, the hosts move a job's outputs into the working directory after its verdict. The
// job's supervisor holds a host-wide lock until they have, so that others on its host can wait.
#pragma once

#include <string>

#include "base/file.h"

namespace muster {

// Returns the lock. If it cannot be taken, that is logged and nobody waits.
Fd TakeOutputsLock(const std::string& job_id);

// Call it for a job that has ended. It returns at once unless the job's supervisor is on this host
// and holds the lock, and gives up with a warning after two minutes.
void AwaitOutputs(const std::string& job_id);

}  // namespace muster
