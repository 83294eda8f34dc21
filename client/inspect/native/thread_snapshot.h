// A thread's registers and a copy of its stack, from which it can be unwound while it runs on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/inspect/memory.h"

namespace muster::inspect {

struct ThreadSnapshot {
#if defined(__x86_64__)
  static constexpr int kStackPointerNumber = 7;
#elif defined(__aarch64__)
  static constexpr int kStackPointerNumber = 31;
#endif

  Address program_counter = 0;
  Address stack_pointer = 0;
  // The general registers by their DWARF numbers. It is empty if the thread was not stopped.
  std::vector<uint64_t> registers;
  // A copy of the memory from the stack pointer up.
  std::string stack;
};

// Takes the two registers that the kernel shows for a thread that is off the CPU, which does not
// disturb the thread. Returns nothing if the thread runs.
std::optional<ThreadSnapshot> SnapshotBlockedThread(pid_t pid, pid_t thread);

// Stops the thread with ptrace for as long as the copy takes, and gives up on one that does not
// stop in a quarter of a second. Signals, job control and exit statuses are left as they were. A
// system call that is never restarted, such as epoll_wait, may fail with EINTR.
//
// The process must not be a child of the caller, whose other threads would see the stop in their
// waitpid. The tracer is a thread that is started and joined within the call: the kernel lets go
// of a tracee that has not stopped only when its tracer exits.
absl::StatusOr<ThreadSnapshot> SnapshotByStopping(pid_t pid, pid_t thread);

}  // namespace muster::inspect
