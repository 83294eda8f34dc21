#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace muster {

// A queue in which owners take turns, so that one with many entries does not hold up the others.
// One owner's entries stay in order. Entries must be distinct. Every operation is O(1).
template <typename Entry>
class Turns {
 public:
  bool empty() const { return lanes_.empty(); }
  // Returns the entry whose turn it is. The queue must not be empty.
  const Entry& front() const { return lanes_.front().entries.front(); }

  void Push(const std::string& owner, const Entry& entry) {
    const auto [lane, is_new] = by_owner_.try_emplace(owner);
    if (is_new) lane->second = lanes_.insert(lanes_.end(), Lane{.owner = owner});
    std::list<Entry>& entries = lane->second->entries;
    places_[entry] = {lane->second, entries.insert(entries.end(), entry)};
  }

  // Removes front(), and gives the next owner its turn.
  void Pop() {
    const Entry entry = front();
    lanes_.splice(lanes_.end(), lanes_, lanes_.begin());
    Erase(entry);
  }

  // Does nothing if the entry is not in the queue.
  void Erase(const Entry& entry) {
    const auto place = places_.extract(entry);
    if (!place) return;
    const auto [lane, position] = place.mapped();
    lane->entries.erase(position);
    if (!lane->entries.empty()) return;
    by_owner_.erase(lane->owner);
    lanes_.erase(lane);
  }

 private:
  struct Lane {
    std::string owner;
    std::list<Entry> entries;
  };
  using LanePlace = typename std::list<Lane>::iterator;

  std::list<Lane> lanes_;
  absl::flat_hash_map<std::string, LanePlace> by_owner_;
  absl::flat_hash_map<Entry, std::pair<LanePlace, typename std::list<Entry>::iterator>> places_;
};

}  // namespace muster
