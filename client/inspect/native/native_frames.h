// Frames of machine code, unwound and named by elfutils' libdw.
#pragma once

#include "muster/v1/stack.pb.h"

namespace muster::inspect {

// Adds `native_frames` to each thread of the process, or says in the thread's `error` why not.
//
// A blocked thread is unwound as it lies. Only one that runs, or that sleeps in code which needs
// more registers to unwind, is stopped: see SnapshotByStopping(). A thread in disk wait, a stopped
// one and those of the caller's own children never are, so their frames may end early.
//
// It opens the process's libraries, and blocks if they are on a mount that hangs.
void AddNativeFrames(v1::ProcessStack& process);

}  // namespace muster::inspect
