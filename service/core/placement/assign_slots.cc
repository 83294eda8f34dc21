#include "service/core/placement/assign_slots.h"

#include <algorithm>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "proto/shape.h"

namespace muster::placement {
namespace {

// Gives one offer's slots, CPUs and devices to its tasks. The ledger has seen to it that there is
// enough.
class OfferAllocator {
 public:
  OfferAllocator(const Ledger& ledger, int offer, absl::Span<const BoundTask> tasks,
                 JobPlacement& placement)
      : ledger_(ledger), offer_(*ledger.offers()[offer]), tasks_(tasks), placement_(placement) {}

  void Run() {
    GiveSlots();
    if (!offer_.has_inventory()) return;
    GiveCpus();
    GiveDevices();
  }

 private:
  SlotAssignment& AssignmentOf(const BoundTask& task) { return placement_[task.role][task.index]; }
  const v1::Role& RoleOf(const BoundTask& task) const { return ledger_.shape().roles(task.role); }

  void GiveSlots() {
    std::vector<bool> taken(offer_.slots_size());
    const auto take = [&](const BoundTask& task, int slot) {
      AssignmentOf(task).slot = slot;
      taken[slot] = true;
    };
    // How many of each role's tasks its own slots leave for the open ones.
    std::vector<int> overflow(ledger_.shape().roles_size());
    for (const BoundTask& task : tasks_) overflow[task.role] += task.claim < 0 ? 1 : 0;
    for (const v1::Slot& slot : offer_.slots()) {
      if (slot.role().empty() || slot.has_index()) continue;
      if (const int role = FindRole(ledger_.shape(), slot.role()); role >= 0) --overflow[role];
    }
    const auto try_slot = [&](const BoundTask& task, int place) {
      const v1::Slot& slot = offer_.slots(place);
      const bool open = slot.role().empty();
      const bool own = slot.role() == RoleOf(task).name() && !slot.has_index();
      if (taken[place] || !(open ? overflow[task.role] > 0 : own)) return false;
      overflow[task.role] -= open ? 1 : 0;
      take(task, place);
      return true;
    };

    std::vector<const BoundTask*> without_slot;
    for (const BoundTask& task : tasks_) {
      const int before = task.previous == nullptr ? -1 : task.previous->slot;
      if (task.claim >= 0) {
        take(task, task.claim);
      } else if (before < 0 || before >= offer_.slots_size() || !try_slot(task, before)) {
        without_slot.push_back(&task);
      }
    }
    std::vector<int> cursors(overflow.size());
    for (const BoundTask* task : without_slot) {
      while (!try_slot(*task, cursors[task->role])) ++cursors[task->role];
    }
  }

  // Gives each task `wanted` items of `stock` for itself: first those it had
  // before, where all are still there. Returns the items left over.
  template <typename Item, typename Wanted>
  std::vector<Item> GiveOut(std::vector<Item> stock, std::vector<Item> SlotAssignment::*held,
                            Wanted wanted) {
    absl::flat_hash_set<Item> kept;
    for (const BoundTask& task : tasks_) {
      if (task.previous == nullptr || wanted(task) == 0) continue;
      const std::vector<Item>& before = task.previous->*held;
      const auto is_free = [&](const Item& item) {
        return !kept.contains(item) && absl::c_linear_search(stock, item);
      };
      if (std::ssize(before) != wanted(task) || !absl::c_all_of(before, is_free)) continue;
      AssignmentOf(task).*held = before;
      kept.insert(before.begin(), before.end());
    }
    std::erase_if(stock, [&](const Item& item) { return kept.erase(item) > 0; });
    auto next = stock.begin();
    for (const BoundTask& task : tasks_) {
      std::vector<Item>& items = AssignmentOf(task).*held;
      while (std::ssize(items) < wanted(task) && next != stock.end()) items.push_back(*next++);
    }
    return {next, stock.end()};
  }

  void GiveCpus() {
    const auto& cpus = offer_.inventory().cpus();
    GiveOut<int32_t>({cpus.begin(), cpus.end()}, &SlotAssignment::cpus,
                     [&](const BoundTask& task) { return RoleOf(task).resources().cpus(); });
  }

  void GiveDevices() {
    absl::flat_hash_map<std::string, std::vector<std::string>> stocks;
    for (const v1::Device& device : offer_.inventory().devices()) {
      if (device.busy().empty()) stocks[device.type()].push_back(device.id());
    }
    // Types are independent, so the map's order does not show.
    for (auto& entry : stocks) {
      const auto wanted = [&](const BoundTask& task, bool shared) {
        const Need& need = ledger_.needs()[task.need];
        const bool matches = need.type >= 0 && need.device_type == entry.first;
        return matches && need.shared == shared ? RoleOf(task).resources().devices() : 0;
      };
      const std::vector<std::string> rest =
          GiveOut(entry.second, &SlotAssignment::devices,
                  [&](const BoundTask& task) { return wanted(task, false); });
      size_t turn = 0;
      for (const BoundTask& task : tasks_) {
        for (int i = wanted(task, true); i > 0; --i) {
          AssignmentOf(task).devices.push_back(rest[turn++ % rest.size()]);
        }
      }
    }
  }

  const Ledger& ledger_;
  const v1::Offer& offer_;
  absl::Span<const BoundTask> tasks_;
  JobPlacement& placement_;
};

}  // namespace

JobPlacement AssignSlots(const Ledger& ledger, std::vector<BoundTask> bound_tasks,
                         const std::vector<int>& sizes) {
  JobPlacement placement(sizes.size());
  for (size_t role = 0; role < sizes.size(); ++role) placement[role].resize(sizes[role]);
  for (const BoundTask& bound : bound_tasks) placement[bound.role][bound.index].offer = bound.offer;
  absl::c_stable_sort(bound_tasks,
                      [](const BoundTask& a, const BoundTask& b) { return a.offer < b.offer; });

  const std::vector<int> order = RankOrder(ledger.shape());
  std::vector<int> next_index(sizes.size());
  std::vector<BoundTask> tasks;
  auto bound = bound_tasks.begin();
  for (int offer = 0; offer < ledger.num_offers(); ++offer) {
    tasks.clear();
    for (; bound != bound_tasks.end() && bound->offer == offer; ++bound) tasks.push_back(*bound);
    for (const int role : order) {
      int& index = next_index[role];
      for (const int need : ledger.NeedsOf(role)) {
        for (int left = ledger.Movable(offer, need); left > 0; --left) {
          while (placement[role][index].offer >= 0) ++index;
          placement[role][index].offer = offer;
          tasks.push_back({.role = role, .index = index, .offer = offer, .need = need});
        }
      }
    }
    for (const BoundTask& task : tasks) {
      placement[task.role][task.index].device_type = ledger.needs()[task.need].device_type;
    }
    if (!tasks.empty()) OfferAllocator(ledger, offer, tasks, placement).Run();
  }
  return placement;
}

}  // namespace muster::placement
