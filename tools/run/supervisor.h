// The process behind `muster run` that holds the embedded server and the agents.
// It has a session of its own and none of the caller's descriptors, so nothing that
// happens to the terminal or to stdout reaches the job.
//
// Frames from `run`, on the lifeline:
//   kCreated   The job exists on the standing server: start its agents.
//   kReleased  Go on alone, until the job has ended.
//   kEnded     The job has ended, with this Verdict::Cause.
//   the end    After kEnded: `run` needs the server no more. Before it, and before
//              kReleased: `run` has died, so stop the job.
// Frames to `run`: kCreated once the server is up, or else kError; kNotice and kActivity; at the
// end kLeaving, with the pid of each agent that `run` inherits and must reap.
#pragma once

#include "base/file.h"
#include "tools/run/launch.h"

namespace muster {

// Call it in a fresh fork, with the signals of SignalPolicy blocked.
[[noreturn]] void Supervise(Launch& launch, Pipe lifeline);

}  // namespace muster
