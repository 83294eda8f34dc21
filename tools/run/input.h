#pragma once

#include <string>

#include "client/client.h"
#include "client/logs/renderer.h"

namespace muster {

// Passes stdin to the job's stdin task, no faster than the task reads, and blocks until either
// ends. The thread must have SIGTTIN blocked, as a WorkQueue's has. A read in the background of a
// terminal then does not stop the process, and is repeated once that is in the foreground.
void ForwardInput(const Client& client, const std::string& launcher_id, Renderer& renderer);

}  // namespace muster
