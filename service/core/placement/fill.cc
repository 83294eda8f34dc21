#include "service/core/placement/fill.h"

#include <algorithm>
#include <vector>

#include "proto/limits.h"

namespace muster::placement {
namespace {

void PackTasks(Ledger& ledger, int need, int size) {
  const int role = ledger.needs()[need].role;
  for (int offer = 0; offer < ledger.num_offers() && ledger.Size(role) < size; ++offer) {
    ledger.Add(offer, need, std::min(ledger.Room(offer, need), size - ledger.Size(role)));
  }
}

// Raises the role's count on every offer to one level, as water would.
void SpreadTasks(Ledger& ledger, int need, int size) {
  const int role = ledger.needs()[need].role;
  const auto rise = [&](int offer, int level) {
    return std::clamp(level - ledger.RoleCount(offer, role), 0, ledger.Room(offer, need));
  };
  int level = 0;
  for (int step = kMaxSlots; step > 0; step /= 2) {
    int64_t total = ledger.Size(role);
    for (int offer = 0; offer < ledger.num_offers() && total <= size; ++offer) {
      total += rise(offer, level + step);
    }
    if (total <= size) level += step;
  }
  for (const int height : {level, level + 1}) {
    for (int offer = 0; offer < ledger.num_offers() && ledger.Size(role) < size; ++offer) {
      ledger.Add(offer, need, std::min(rise(offer, height), size - ledger.Size(role)));
    }
  }
}

// Searches for augmenting paths over the roles: a task takes the place of
// another role's, which takes a third's, until one finds free room. Its cursors
// pass each offer once, so that all the paths of one TaskMover cost one sweep.
class TaskMover {
 public:
  explicit TaskMover(Ledger& ledger)
      : ledger_(ledger),
        num_needs_(static_cast<int>(ledger.needs().size())),
        free_cursors_(num_needs_),
        victim_cursors_(num_needs_) {}

  bool AddTask(int role) {
    barred_.assign(ledger_.shape().roles_size(), false);
    undo_log_.clear();
    return Insert(role);
  }

 private:
  struct Change {
    int offer;
    int need;
    int tasks;
  };

  bool Insert(int role) {
    for (const int need : ledger_.NeedsOf(role)) {
      int& offer = free_cursors_[need];
      while (offer < ledger_.num_offers() && ledger_.Room(offer, need) == 0) ++offer;
      if (offer == ledger_.num_offers()) continue;
      Apply({offer, need, 1});
      return true;
    }
    // A role that fails stays barred for the rest of this search.
    barred_[role] = true;
    for (const int need : ledger_.NeedsOf(role)) {
      for (int victim = 0; victim < num_needs_; ++victim) {
        if (barred_[ledger_.needs()[victim].role] || !Displace(need, victim)) continue;
        barred_[role] = false;
        return true;
      }
    }
    return false;
  }

  bool Displace(int need, int victim) {
    const size_t mark = undo_log_.size();
    victim_cursors_[need].resize(num_needs_);
    for (int& offer = victim_cursors_[need][victim]; offer < ledger_.num_offers(); ++offer) {
      int evicted = 0;
      for (; ledger_.Room(offer, need) == 0 && ledger_.Movable(offer, victim) > 0; ++evicted) {
        Apply({offer, victim, -1});
      }
      if (ledger_.Room(offer, need) == 0) {
        UndoTo(mark);
        continue;
      }
      Apply({offer, need, 1});
      while (evicted > 0 && Insert(ledger_.needs()[victim].role)) --evicted;
      if (evicted > 0) UndoTo(mark);
      return evicted == 0;
    }
    return false;
  }

  void Apply(const Change& change) {
    ledger_.Add(change.offer, change.need, change.tasks);
    undo_log_.push_back(change);
  }

  void UndoTo(size_t mark) {
    for (; undo_log_.size() > mark; undo_log_.pop_back()) {
      const Change& change = undo_log_.back();
      ledger_.Add(change.offer, change.need, -change.tasks);
    }
  }

  Ledger& ledger_;
  int num_needs_;
  std::vector<int> free_cursors_;
  std::vector<std::vector<int>> victim_cursors_;
  std::vector<bool> barred_;
  std::vector<Change> undo_log_;
};

}  // namespace

void Fill(Ledger& ledger, int role, int size) {
  const bool spread = ledger.shape().roles(role).strategy() == v1::Role::SPREAD;
  for (const int need : ledger.NeedsOf(role)) {
    if (ledger.Size(role) < size) (spread ? SpreadTasks : PackTasks)(ledger, need, size);
  }
}

void FillByMoving(Ledger& ledger, int role, int size) {
  Fill(ledger, role, size);
  for (bool progress = true; progress && ledger.Size(role) < size;) {
    const int before = ledger.Size(role);
    TaskMover mover(ledger);
    while (ledger.Size(role) < size && mover.AddTask(role)) continue;
    progress = ledger.Size(role) > before;
  }
}

}  // namespace muster::placement
