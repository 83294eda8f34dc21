#include "client/agent/host/devices.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/agent/host/ports.h"
#include "proto/limits.h"

namespace muster {
namespace {

std::string GpuLockName(const std::string& uuid) { return absl::StrCat("gpu/", uuid); }

int64_t MostTasksOfRole(const v1::Role& role, const v1::Inventory& inventory) {
  const v1::Resources& needs = role.resources();
  int64_t most = role.count() > 0 ? role.count() : kMaxSlots;
  const auto limit = [&](int64_t there, int64_t each) {
    if (each > 0) most = std::min(most, there / each);
  };
  limit(inventory.cpus_size(), needs.cpus());
  limit(inventory.memory(), needs.memory());
  const bool may_do_without = std::ranges::count(needs.device_types(), "cpu") > 0;
  const bool may_share = !needs.shared_types().empty() && inventory.devices_size() > 0;
  if (!may_do_without && !may_share) limit(inventory.devices_size(), needs.devices());
  return most;
}

}  // namespace

v1::Inventory Devices::Inventory() const {
  v1::Inventory inventory;
  for (const int cpu : AllowedCpus()) inventory.add_cpus(cpu);
  inventory.set_memory(UsableMemory());
  for (const Gpu& gpu : gpus_) {
    v1::Device& device = *inventory.add_devices() = gpu.device;
    if (device.busy().empty() && !locks_.contains(gpu.uuid) &&
        IsHostLocked(GpuLockName(gpu.uuid))) {
      device.set_busy("held by another Muster job");
    }
  }
  return inventory;
}

bool Devices::Hold(const v1::Placement& placement) {
  // All jobs lock in the same order, so that of two that race, one gets all that it wants.
  std::set<std::string> wanted;
  for (const v1::Assignment& assignment : placement.assignments()) {
    for (const Gpu& gpu : gpus_) {
      if (std::ranges::count(assignment.devices(), gpu.device.id()) > 0) wanted.insert(gpu.uuid);
    }
  }
  std::erase_if(locks_, [&](const auto& lock) { return !wanted.contains(lock.first); });
  std::map<std::string, Fd> taken;
  for (const std::string& uuid : wanted) {
    if (locks_.contains(uuid)) continue;
    absl::StatusOr<Fd> lock = TakeHostLock(GpuLockName(uuid));
    if (!lock.ok()) return false;
    taken.emplace(uuid, *std::move(lock));
  }
  locks_.merge(taken);
  return true;
}

int MostTasks(const v1::Shape& shape, const v1::Inventory& inventory) {
  int64_t most = 0;
  for (const v1::Role& role : shape.roles()) most += MostTasksOfRole(role, inventory);
  return static_cast<int>(std::min<int64_t>(most, kMaxSlots));
}

}  // namespace muster
