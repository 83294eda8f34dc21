#include "client/agent/host/cpu_locks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/agent/host/inventory.h"
#include "client/agent/host/ports.h"

namespace muster {
namespace {

std::string CpuLockName(int cpu) { return absl::StrCat("cpu/", cpu); }

}  // namespace

bool CpuLocks::IsHeldByOther(int cpu) const {
  return !held_.contains(cpu) && IsHostLocked(CpuLockName(cpu));
}

std::vector<int> CpuLocks::BestFirst() const {
  std::vector<int> cpus = AllowedCpus();
  std::stable_partition(cpus.begin(), cpus.end(), [&](int cpu) { return !IsHeldByOther(cpu); });
  return cpus;
}

std::vector<int> CpuLocks::HoldOnly(const std::set<int>& cpus) {
  std::erase_if(held_, [&](const auto& lock) { return !cpus.contains(lock.first); });
  std::vector<int> shared;
  for (const int cpu : cpus) {
    if (held_.contains(cpu)) continue;
    if (absl::StatusOr<Fd> lock = TakeHostLock(CpuLockName(cpu)); lock.ok()) {
      held_.emplace(cpu, *std::move(lock));
    } else {
      shared.push_back(cpu);
    }
  }
  return shared;
}

}  // namespace muster
