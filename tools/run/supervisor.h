// The supervisor is the process behind `muster run` that holds the embedded server and starts the
// agents. It has a session of its own and none of the caller's descriptors, so nothing that happens
// to the terminal or to stdout reaches the job. supervisor.proto says what it is told.
#pragma once

#include "absl/time/time.h"
#include "base/file.h"
#include "tools/run/on_end.h"
#include "tools/run/run_setup.h"

namespace muster {

// A job that has ended waits this long at most for a state directory that hangs.
inline constexpr absl::Duration kLongestStateHang = absl::Minutes(1);

// Call it in a fresh fork, with the signals that SignalPolicy heeds blocked. `pipe` leads to the
// foreground process. `diagnostics` becomes the stderr of the supervisor and of the local agents.
// `on_end` may be null. It is told the verdict if the foreground process has gone before the end.
[[noreturn]] void Supervise(RunSetup& setup, Pipe pipe, Fd diagnostics, const OnEnd* on_end);

}  // namespace muster
