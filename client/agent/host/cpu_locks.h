#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/file.h"

namespace muster {

// One job's host-wide locks on CPUs, by which jobs keep out of each other's way. Unlike a GPU, a
// CPU is shared when no other is free. It is not thread-safe.
class CpuLocks {
 public:
  // Returns the allowed CPUs, with those that other jobs hold last.
  std::vector<int> BestFirst() const;
  bool IsHeldByOther(int cpu) const;
  // Holds those of `cpus` that no other job does, and no others. Returns the rest.
  std::vector<int> HoldOnly(const std::set<int>& cpus);

 private:
  std::map<int, Fd> held_;
};

}  // namespace muster
