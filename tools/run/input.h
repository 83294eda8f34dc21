#pragma once

#include <string>

#include "client/client.h"
#include "client/logs/renderer.h"

namespace muster {

// Passes stdin to the job's stdin task, no faster than that reads, until either
// ends. It blocks, and changes the calling thread's signal mask. In the background
// of a terminal it waits for the foreground, so that the process is not stopped.
void ForwardInput(const Client& client, const std::string& launcher_id, Renderer& renderer);

}  // namespace muster
