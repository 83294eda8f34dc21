#include "client/agent/host/devices.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/limits.h"

namespace muster {
namespace {

int64_t MostTasksOfRole(const v1::Role& role, const v1::Inventory& inventory) {
  const v1::Resources& needs = role.resources();
  int64_t most = role.count() > 0 ? role.count() : kMaxSlots;
  const auto limit = [&](int64_t there, int64_t each) {
    if (each > 0) most = std::min(most, there / each);
  };
  limit(inventory.cpus_size() + inventory.busy_cpus_size(), needs.cpus());
  limit(inventory.memory(), needs.memory());
  const bool may_do_without = std::ranges::count(needs.device_types(), "cpu") > 0;
  const bool may_share = !needs.shared_types().empty() && inventory.devices_size() > 0;
  if (!may_do_without && !may_share) limit(inventory.devices_size(), needs.devices());
  return most;
}

}  // namespace

v1::Inventory Devices::Inventory() const {
  v1::Inventory inventory;
  for (const int cpu : cpu_locks_.BestFirst()) {
    const bool busy = waits_for_cpus && cpu_locks_.IsHeldByOther(cpu);
    (busy ? inventory.mutable_busy_cpus() : inventory.mutable_cpus())->Add(cpu);
  }
  inventory.set_all_or_none(all_gpus_or_none);
  inventory.set_memory(UsableMemory());
  for (const Gpu& gpu : gpus_) {
    v1::Device& device = *inventory.add_devices() = gpu.device;
    device.set_unusable(gpu.unusable);
    const std::string holder = gpu.unusable ? "" : gpu_locks_.OtherHolder(gpu.uuid);
    if (!holder.empty()) device.set_busy("held by " + holder);
  }
  return inventory;
}

std::set<std::string> Devices::LockedByOthers() const {
  std::set<std::string> names;
  for (const Gpu& gpu : gpus_) {
    if (gpu_locks_.IsHeldByOther(gpu.uuid)) names.insert(gpu.uuid);
  }
  for (const int cpu : waits_for_cpus ? AllowedCpus() : std::vector<int>()) {
    if (cpu_locks_.IsHeldByOther(cpu)) names.insert(absl::StrCat("CPU ", cpu));
  }
  return names;
}

bool Devices::IsAssigned(const Gpu& gpu, const v1::Placement& placement) const {
  return std::ranges::any_of(placement.assignments(), [&](const v1::Assignment& task) {
    return all_gpus_or_none || std::ranges::count(task.devices(), gpu.device.id()) > 0;
  });
}

std::vector<std::string> Devices::UuidsOf(const v1::Assignment& task) const {
  std::vector<std::string> uuids;
  for (const Gpu& gpu : gpus_) {
    if (std::ranges::count(task.devices(), gpu.device.id()) > 0) uuids.push_back(gpu.uuid);
  }
  const bool has_all = holds_all_gpus_ || all_gpus_or_none;
  if (uuids.empty() && has_all && task.has_rank() && task.local_rank() < count()) {
    uuids.push_back(gpus_[task.local_rank()].uuid);
  }
  return uuids;
}

std::map<std::string, std::string> Devices::MaskEntries() const {
  std::map<std::string, std::string> entries;
  for (const Gpu& gpu : gpus_) {
    if (gpu.mask_entry != gpu.device.id()) entries[gpu.device.id()] = gpu.mask_entry;
  }
  return entries;
}

std::vector<std::string> Devices::Describe(bool unusable) const {
  std::vector<std::string> clauses;
  for (const Gpu& gpu : gpus_) {
    if (gpu.unusable == unusable && !gpu.device.busy().empty()) {
      clauses.push_back(gpu.DescribeUse());
    }
  }
  return clauses;
}

void Devices::Update(const absl::StatusOr<std::vector<Gpu>>& survey, bool tasks_may_run) {
  for (Gpu& gpu : gpus_) {
    // A survey lists no MIG instance, and cannot tell which GPU is one that had no UUID.
    if (gpu.uuid.empty() || absl::StartsWith(gpu.uuid, "MIG-")) continue;
    if (tasks_may_run && gpu_locks_.Holds(gpu.uuid)) continue;
    if (!survey.ok()) {
      gpu.MarkUnusable(absl::StrCat("in an unknown state: ", survey.status().message()));
      continue;
    }
    const auto now = std::ranges::find(*survey, gpu.uuid, &Gpu::uuid);
    if (now == survey->end()) {
      gpu.MarkUnusable(absl::StrCat("faulty: nvidia-smi no longer lists ", gpu.uuid));
      continue;
    }
    gpu.unusable = now->unusable;
    gpu.device.set_busy(now->device.busy());
    const bool is_index = !absl::StartsWith(gpu.mask_entry, "GPU-");
    if (is_index && now->mask_entry != gpu.mask_entry) gpu.mask_entry = gpu.uuid;
  }
}

bool Devices::KeptGpuIsInUse(const v1::Placement& placement) const {
  return std::ranges::any_of(gpus_, [&](const Gpu& gpu) {
    return gpu_locks_.Holds(gpu.uuid) && IsAssigned(gpu, placement) && !gpu.unusable &&
           !gpu.device.busy().empty();
  });
}

bool Devices::HoldGpus(const v1::Placement& placement) {
  std::set<std::string> wanted;
  bool all_free = true;
  for (const Gpu& gpu : gpus_) {
    const bool assigned = IsAssigned(gpu, placement);
    const bool free = gpu.device.busy().empty();
    all_free &= free || !assigned;
    if (assigned && free) {
      wanted.insert(gpu.uuid);
    } else if (!holds_all_gpus_) {
      gpu_locks_.Release(gpu.uuid);
    }
  }
  return all_free && (holds_all_gpus_ || gpu_locks_.HoldOnly(wanted));
}

absl::Status Devices::HoldAllGpus() {
  std::vector<std::string> obstacles = DescribeUnusable();
  std::set<std::string> uuids;
  for (const Gpu& gpu : gpus_) uuids.insert(gpu.uuid);
  if (obstacles.empty() && gpu_locks_.HoldOnly(uuids)) {
    holds_all_gpus_ = true;
    return absl::OkStatus();
  }
  std::map<std::string, std::vector<std::string>> ids_by_holder;
  for (const Gpu& gpu : gpus_) {
    const std::string holder = gpu.unusable ? "" : gpu_locks_.OtherHolder(gpu.uuid);
    if (!holder.empty()) ids_by_holder[holder].push_back(gpu.device.id());
  }
  for (const auto& [holder, ids] : ids_by_holder) {
    obstacles.push_back(absl::StrCat("GPU ", absl::StrJoin(ids, ","), " is held by ", holder));
  }
  if (obstacles.empty()) obstacles.emplace_back("another job was locking them at the same time");
  constexpr size_t kMostNamed = 4;
  return absl::UnavailableError(ListSome(obstacles, kMostNamed, 0, "; "));
}

std::vector<int> Devices::HoldCpus(const v1::Placement& placement) {
  std::set<int> cpus;
  for (const v1::Assignment& task : placement.assignments()) {
    cpus.insert(task.cpus().begin(), task.cpus().end());
  }
  return cpu_locks_.HoldOnly(cpus);
}

int MostTasks(const v1::Shape& shape, const v1::Inventory& inventory) {
  int64_t most = 0;
  for (const v1::Role& role : shape.roles()) most += MostTasksOfRole(role, inventory);
  return static_cast<int>(std::min<int64_t>(most, kMaxSlots));
}

}  // namespace muster
