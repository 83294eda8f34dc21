// What /proc says about a process and its threads. A process may end at any moment, so a file
// that cannot be read gives an empty result, and is no error.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/inspect/memory.h"
#include "muster/v1/stack.pb.h"

namespace muster::inspect {

// Tells a program from a later one with the same pid, whether that came by exec or by reuse.
struct ProgramIdentity {
  uint64_t start_ticks = 0;
  Address code_start = 0;
  Address code_end = 0;
  Address stack_start = 0;

  bool operator==(const ProgramIdentity&) const = default;
};

struct ThreadStat {
  std::string name;
  v1::ThreadStack::State state = v1::ThreadStack::UNKNOWN;
  pid_t parent = 0;
  // The bytes that the process has mapped. It changes when a library is loaded.
  uint64_t mapped_bytes = 0;
  ProgramIdentity program;
};
std::optional<ThreadStat> ReadThreadStat(pid_t pid, pid_t thread);

// Where a thread that is off the CPU entered the kernel.
struct KernelEntry {
  // It is -1 if the thread is in no system call, as in a page fault.
  int64_t system_call = -1;
  Address stack_pointer = 0;
  Address program_counter = 0;

  bool operator==(const KernelEntry&) const = default;
};
std::optional<KernelEntry> ReadKernelEntry(pid_t pid, pid_t thread);
// Names the calls in which threads block, such as "read". Another is "system call 39".
std::string SystemCallName(int64_t number);

// The scheduler's counters for a thread. Some kernels are built without them.
struct CpuUse {
  uint64_t nanoseconds = 0;
  uint64_t time_slices = 0;

  bool operator==(const CpuUse&) const = default;
};
std::optional<CpuUse> ReadCpuUse(pid_t pid, pid_t thread);

struct Mapping {
  Address start = 0;
  Address end = 0;
  uint64_t file_offset = 0;
  bool executable = false;
  // The path in the process's own mount namespace, or a name such as "[vdso]", or empty.
  std::string path;

  absl::string_view file_name() const {
    return absl::string_view(path).substr(path.rfind('/') + 1);
  }
};
// The result is in the order of addresses.
std::vector<Mapping> ReadMappings(pid_t pid);
// Returns null if nothing is mapped at the address.
const Mapping* FindMapping(const std::vector<Mapping>& mappings, Address address);

}  // namespace muster::inspect
