// What Muster knows about the frames and threads of training frameworks. It is all in tables.
#pragma once

#include <sys/types.h>

#include "absl/strings/string_view.h"
#include "muster/v1/stack.pb.h"

namespace muster {

enum class WaitKind {
  kNone,
  // The call returns only when other tasks have made it too: a collective, a rendezvous, a barrier.
  kPeers,
  // The call waits for this task's own device, which in a job with peers runs their collectives:
  // a backward pass, a synchronisation, a copy to the host.
  kDevice,
  // The call waits for a DataLoader's workers, and wakes every 5 s to see whether they live.
  kLoader,
};

// Returns what the thread waits for, by its innermost frames.
WaitKind ClassifyFrames(const v1::ThreadStack& thread);
// Whether this line of a program calls a method that waits for a device. Such a method is written
// in C++ and has no frame of its own.
bool LineWaitsForDevice(absl::string_view source);
// A GPU works asynchronously, and JAX's compiled steps have no frames, so a task can come to wait
// for its peers on any line. Returns whether this thread may be doing so: it spins, or blocks in
// machine code on a lock, a socket or a driver. It does not read a file or sleep for a set time.
bool MayWaitUnseen(const v1::ThreadStack& thread);

// Whether the thread does nothing but start other processes and wait for them.
bool IsLaunching(const v1::ThreadStack& thread);
// Whether it is the main thread of a helper, such as a DataLoader worker or a process of a pool.
bool IsHelping(const v1::ThreadStack& thread);
bool IsImporting(const v1::ThreadStack& thread);
// Whether the process has the threads that a framework starts when it joins a group of peers.
bool HasJoinedPeers(pid_t pid);

// Returns the innermost frame of the user's own code, or null. It leaves out what a forked process
// inherited from its parent, and the few lines of a console script.
const v1::Frame* InnermostUserFrame(const v1::ThreadStack& thread);

}  // namespace muster
