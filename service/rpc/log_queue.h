// Keeps a stderr that is blocked, such as a full pipe or a paused terminal, from stalling a server.
//
// While the queue is on, the process's diagnostics go into a bounded queue, from which a thread of
// its own writes them to stderr. Lines that do not fit, or cannot be written, are dropped, and a
// later line says how many. The queue and its thread last until the process ends, since a blocked
// write cannot be interrupted.
#pragma once

#include <string>

namespace muster {

// Turns the queue on. Call it after the last fork that does not exec.
void StartLogQueue();
// Does what Say() does, but through the queue, which must be on. Thread-safe.
void SayThroughLogQueue(const std::string& text);
// Waits at most a second for the queue to empty. If it does, lines go straight to stderr again.
void StopLogQueue();

}  // namespace muster
