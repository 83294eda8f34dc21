#include "service/core/placement/ledger.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster::placement {

Ledger::Ledger(const v1::Shape& shape, Offers offers)
    : shape_(&shape), offers_(offers), needs_of_(shape.roles_size()), sizes_(shape.roles_size()) {
  for (int role = 0; role < shape.roles_size(); ++role) ListNeeds(role);
  free_.resize(offers.size());
  by_role_.resize(offers.size() * sizes_.size());
  by_need_.resize(offers.size() * needs_.size());
  devices_.resize(offers.size() * types_.size());
  for (int offer = 0; offer < num_offers(); ++offer) CountFreeResources(offer);

  for (int role = 0; role < shape.roles_size(); ++role) {
    const auto& hosts = shape.roles(role).hosts();
    if (hosts.empty()) continue;
    const absl::flat_hash_set<absl::string_view> names(hosts.begin(), hosts.end());
    for (int offer = 0; offer < num_offers(); ++offer) {
      by_role_[RoleAt(offer, role)].allowed = names.contains(offers[offer]->name());
    }
  }
}

void Ledger::ListNeeds(int role) {
  const v1::Resources& wants = shape_->roles(role).resources();
  std::vector<std::string> names(wants.device_types().begin(), wants.device_types().end());
  if (names.empty()) names = {"gpu"};
  if (wants.devices() == 0) names = {""};
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) != name) continue;
    Need need = {.role = role, .device_type = *name};
    if (wants.devices() > 0 && *name != "cpu") {
      need.type = static_cast<int>(absl::c_find(types_, *name) - types_.begin());
      if (need.type == std::ssize(types_)) types_.push_back(*name);
      need.shared = absl::c_linear_search(wants.shared_types(), *name);
    }
    if (need.shared) sharing_needs_.push_back(static_cast<int>(needs_.size()));
    needs_of_[role].push_back(static_cast<int>(needs_.size()));
    needs_.push_back(std::move(need));
  }
}

void Ledger::CountFreeResources(int offer) {
  const v1::Inventory& inventory = offers_[offer]->inventory();
  free_[offer] = {.cpus = inventory.cpus_size(), .memory = inventory.memory()};
  for (const v1::Slot& slot : offers_[offer]->slots()) {
    if (slot.role().empty()) {
      ++free_[offer].open_slots;
    } else if (const int role = FindRole(*shape_, slot.role()); role >= 0 && !slot.has_index()) {
      ++by_role_[RoleAt(offer, role)].own_slots;
    }
  }
  for (const v1::Device& device : inventory.devices()) {
    const auto type = absl::c_find(types_, device.type());
    if (type != types_.end() && device.busy().empty()) {
      ++devices_[TypeAt(offer, static_cast<int>(type - types_.begin()))];
    }
  }
}

int Ledger::SlotRoom(int offer, int role) const {
  const RoleCell& cell = by_role_[RoleAt(offer, role)];
  return cell.allowed ? free_[offer].open_slots + std::max(cell.own_slots - cell.count, 0) : 0;
}

int Ledger::ResourceRoom(int offer, int need_index) const {
  const Need& need = needs_[need_index];
  const v1::Resources& wants = shape_->roles(need.role).resources();
  int64_t room = kMaxTasks;
  if (wants.cpus() > 0) room = std::min<int64_t>(room, free_[offer].cpus / wants.cpus());
  if (wants.memory() > 0) room = std::clamp<int64_t>(free_[offer].memory / wants.memory(), 0, room);
  if (need.type < 0) return static_cast<int>(room);

  const int devices = devices_[TypeAt(offer, need.type)];
  if (need.shared) return devices >= wants.devices() ? static_cast<int>(room) : 0;
  // Tasks that share devices need only as many to be left as the largest of them asks for.
  int kept = 0;
  for (const int other : sharing_needs_) {
    if (needs_[other].type != need.type || Count(offer, other) == 0) continue;
    kept = std::max(kept, shape_->roles(needs_[other].role).resources().devices());
  }
  return static_cast<int>(std::min<int64_t>(room, (devices - kept) / wants.devices()));
}

int Ledger::Room(int offer, int need) const {
  const int slots = SlotRoom(offer, needs_[need].role);
  return slots == 0 ? 0 : std::min(slots, ResourceRoom(offer, need));
}

int Ledger::RoleRoom(int offer, int role) const {
  int64_t room = 0;
  for (const int need : needs_of_[role]) room += Room(offer, need);
  return static_cast<int>(std::min<int64_t>(room, SlotRoom(offer, role)));
}

int64_t Ledger::RoleRoom(int role) const {
  int64_t room = 0;
  for (int offer = 0; offer < num_offers(); ++offer) room += RoleRoom(offer, role);
  return room;
}

int Ledger::Movable(int offer, int need) const {
  const NeedCell& cell = by_need_[At(offer, need)];
  return cell.count - cell.pinned;
}

void Ledger::Add(int offer, int need_index, int tasks) {
  const Need& need = needs_[need_index];
  const v1::Resources& wants = shape_->roles(need.role).resources();
  RoleCell& cell = by_role_[RoleAt(offer, need.role)];
  Free& free = free_[offer];
  // A role fills its own slots before the open ones.
  free.open_slots += std::max(cell.count - cell.own_slots, 0);
  cell.count += tasks;
  free.open_slots -= std::max(cell.count - cell.own_slots, 0);
  free.cpus -= tasks * wants.cpus();
  free.memory -= tasks * wants.memory();
  if (need.type >= 0 && !need.shared) devices_[TypeAt(offer, need.type)] -= tasks * wants.devices();
  by_need_[At(offer, need_index)].count += tasks;
  sizes_[need.role] += tasks;
}

bool Ledger::Pin(int offer, int need, bool claimed) {
  if ((claimed ? ResourceRoom(offer, need) : Room(offer, need)) == 0) return false;
  RoleCell& cell = by_role_[RoleAt(offer, needs_[need].role)];
  if (claimed && cell.count > cell.own_slots++) ++free_[offer].open_slots;
  Add(offer, need, 1);
  ++by_need_[At(offer, need)].pinned;
  return true;
}

void Ledger::Close(int offer) {
  for (int role = 0; role < shape_->roles_size(); ++role) {
    by_role_[RoleAt(offer, role)].allowed = false;
  }
}

}  // namespace muster::placement
