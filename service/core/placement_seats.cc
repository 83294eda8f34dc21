#include "service/core/placement_seats.h"

#include <algorithm>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "proto/shape.h"

namespace muster::placement {
namespace {

// Shares out what one offer has. The ledger has seen to it that there is enough.
class Usher {
 public:
  Usher(const Ledger& ledger, int offer, absl::Span<const Tie> tasks, Seating& seating)
      : ledger_(ledger), offer_(*ledger.offers()[offer]), tasks_(tasks), seating_(seating) {}

  void Run() {
    GiveSlots();
    if (!offer_.has_inventory()) return;
    GiveCpus();
    GiveDevices();
  }

 private:
  Seat& SeatOf(const Tie& task) { return seating_[task.role][task.index]; }
  const v1::Role& RoleOf(const Tie& task) const { return ledger_.shape().roles(task.role); }

  void GiveSlots() {
    std::vector<bool> taken(offer_.slots_size());
    const auto take = [&](const Tie& task, int slot) {
      SeatOf(task).slot = slot;
      taken[slot] = true;
    };
    // How many of each role's tasks its own slots leave for the open ones.
    std::vector<int> overflow(ledger_.shape().roles_size());
    for (const Tie& task : tasks_) overflow[task.role] += task.claim < 0 ? 1 : 0;
    for (const v1::Slot& slot : offer_.slots()) {
      if (slot.role().empty() || slot.has_index()) continue;
      if (const int role = FindRole(ledger_.shape(), slot.role()); role >= 0) --overflow[role];
    }
    const auto try_slot = [&](const Tie& task, int place) {
      const v1::Slot& slot = offer_.slots(place);
      const bool open = slot.role().empty();
      const bool own = slot.role() == RoleOf(task).name() && !slot.has_index();
      if (taken[place] || !(open ? overflow[task.role] > 0 : own)) return false;
      overflow[task.role] -= open ? 1 : 0;
      take(task, place);
      return true;
    };

    std::vector<const Tie*> standing;
    for (const Tie& task : tasks_) {
      const int before = task.previous == nullptr ? -1 : task.previous->slot;
      if (task.claim >= 0) {
        take(task, task.claim);
      } else if (before < 0 || before >= offer_.slots_size() || !try_slot(task, before)) {
        standing.push_back(&task);
      }
    }
    std::vector<int> cursors(overflow.size());
    for (const Tie* task : standing) {
      while (!try_slot(*task, cursors[task->role])) ++cursors[task->role];
    }
  }

  // Gives each task `wanted` items of `stock` for itself: first those it had
  // before, where all are still there. Returns the items left over.
  template <typename Item, typename Wanted>
  std::vector<Item> GiveOut(std::vector<Item> stock, std::vector<Item> Seat::*held, Wanted wanted) {
    absl::flat_hash_set<Item> kept;
    for (const Tie& task : tasks_) {
      if (task.previous == nullptr || wanted(task) == 0) continue;
      const std::vector<Item>& before = task.previous->*held;
      const auto is_free = [&](const Item& item) {
        return !kept.contains(item) && absl::c_linear_search(stock, item);
      };
      if (std::ssize(before) != wanted(task) || !absl::c_all_of(before, is_free)) continue;
      SeatOf(task).*held = before;
      kept.insert(before.begin(), before.end());
    }
    std::erase_if(stock, [&](const Item& item) { return kept.erase(item) > 0; });
    auto next = stock.begin();
    for (const Tie& task : tasks_) {
      std::vector<Item>& items = SeatOf(task).*held;
      while (std::ssize(items) < wanted(task) && next != stock.end()) items.push_back(*next++);
    }
    return {next, stock.end()};
  }

  void GiveCpus() {
    const auto& cpus = offer_.inventory().cpus();
    GiveOut<int32_t>({cpus.begin(), cpus.end()}, &Seat::cpus,
                     [&](const Tie& task) { return RoleOf(task).resources().cpus(); });
  }

  void GiveDevices() {
    absl::flat_hash_map<std::string, std::vector<std::string>> stocks;
    for (const v1::Device& device : offer_.inventory().devices()) {
      if (device.busy().empty()) stocks[device.type()].push_back(device.id());
    }
    // Types are independent, so the map's order does not show.
    for (auto& entry : stocks) {
      const auto wanted = [&](const Tie& task, bool shared) {
        const Need& need = ledger_.needs()[task.need];
        const bool matches = need.type >= 0 && need.device_type == entry.first;
        return matches && need.shared == shared ? RoleOf(task).resources().devices() : 0;
      };
      const std::vector<std::string> rest = GiveOut(
          entry.second, &Seat::devices, [&](const Tie& task) { return wanted(task, false); });
      size_t turn = 0;
      for (const Tie& task : tasks_) {
        for (int i = wanted(task, true); i > 0; --i) {
          SeatOf(task).devices.push_back(rest[turn++ % rest.size()]);
        }
      }
    }
  }

  const Ledger& ledger_;
  const v1::Offer& offer_;
  absl::Span<const Tie> tasks_;
  Seating& seating_;
};

}  // namespace

Seating MakeSeats(const Ledger& ledger, std::vector<Tie> ties, const std::vector<int>& sizes) {
  Seating seating(sizes.size());
  for (size_t role = 0; role < sizes.size(); ++role) seating[role].resize(sizes[role]);
  for (const Tie& tie : ties) seating[tie.role][tie.index].offer = tie.offer;
  absl::c_stable_sort(ties, [](const Tie& a, const Tie& b) { return a.offer < b.offer; });

  const std::vector<int> order = RankOrder(ledger.shape());
  std::vector<int> next_index(sizes.size());
  std::vector<Tie> tasks;
  auto tie = ties.begin();
  for (int offer = 0; offer < ledger.num_offers(); ++offer) {
    tasks.clear();
    for (; tie != ties.end() && tie->offer == offer; ++tie) tasks.push_back(*tie);
    for (const int role : order) {
      int& index = next_index[role];
      for (const int need : ledger.NeedsOf(role)) {
        for (int left = ledger.Movable(offer, need); left > 0; --left) {
          while (seating[role][index].offer >= 0) ++index;
          seating[role][index].offer = offer;
          tasks.push_back({.role = role, .index = index, .offer = offer, .need = need});
        }
      }
    }
    for (const Tie& task : tasks) {
      seating[task.role][task.index].device_type = ledger.needs()[task.need].device_type;
    }
    if (!tasks.empty()) Usher(ledger, offer, tasks, seating).Run();
  }
  return seating;
}

}  // namespace muster::placement
