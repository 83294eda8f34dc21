#include "client/agent/host/inventory.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "client/agent/host/cgroup.h"

namespace muster {

std::vector<int> AllowedCpus() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

int64_t UsableMemory() {
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * getpagesize();
  return std::min(physical, CgroupMemoryLimit().value_or(physical));
}

}  // namespace muster
