#include "tools/run/server_memory.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "base/units.h"
#include "client/agent/host/cgroup.h"
#include "proto/limits.h"

namespace muster {
namespace {

constexpr int64_t kLeastServerMemory = 64 * kMiB;
// The program and its threads' stacks take this much address space, and hardly any memory.
constexpr int64_t kReservedAddressSpace = 64 * kMiB;

// Keeps the process from reserving address space that it does not use. If a setting fails, the
// budget's margin is only smaller.
void SaveAddressSpace() {
  // Each thread would have a heap of 64 MiB, and a stack of 8 MiB.
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kMiB);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  // Large values would leave gaps in the heap that stay mapped.
  mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
}

}  // namespace

absl::StatusOr<int64_t> ParseServerMemory(const std::string& text) {
  ASSIGN_OR_RETURN(const int64_t bytes, ParseBytes(text));
  if (bytes >= kLeastServerMemory) return bytes;
  return InvalidArgument("a server needs at least ", HumanBytes(kLeastServerMemory), ", not ",
                         HumanBytes(bytes));
}

int64_t SettleServerMemory(std::optional<int64_t> chosen) {
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * getpagesize();
  int64_t budget = std::min(chosen.value_or(physical / 2), physical);
  if (const std::optional<int64_t> limit = CgroupMemoryLimit()) {
    // The rest is for the kernel's buffers and the page cache.
    budget = std::min(budget, *limit / 4 * 3);
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur / 4 > static_cast<rlim_t>(budget)) {
      continue;
    }
    // These limits also count the gaps that gRPC's buffers have left in the heap.
    budget =
        std::min(budget, (static_cast<int64_t>(limit.rlim_cur) - kReservedAddressSpace) * 3 / 5);
    SaveAddressSpace();
  }
  return std::max(budget, kLeastServerMemory);
}

}  // namespace muster
