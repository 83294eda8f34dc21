// The bookkeeping of placement: how many tasks of which kind each offer holds,
// and how many more would fit. Which task gets which slot or device is settled
// afterwards, in assign_slots.h.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/job.pb.h"

namespace muster::placement {

using Offers = absl::Span<const v1::Offer* const>;

// One way to serve a role's task. A role has one for each device type it takes.
struct Need {
  int role = 0;
  // As in v1::Assignment.
  std::string device_type;
  // The type's number in the ledger, or -1 if the task takes no device.
  int type = -1;
  bool shared = false;
};

// Offers, roles and needs are named by their places in their lists. A ledger can be copied, to try
// an arrangement out. The shape and the offers must outlive it.
class Ledger {
 public:
  Ledger(const v1::Shape& shape, Offers offers);

  const v1::Shape& shape() const { return *shape_; }
  Offers offers() const { return offers_; }
  int num_offers() const { return static_cast<int>(offers_.size()); }
  const std::vector<Need>& needs() const { return needs_; }
  // Returns places in needs(), best first.
  const std::vector<int>& NeedsOf(int role) const { return needs_of_[role]; }

  // How many more such tasks the offer can take.
  int Room(int offer, int need) const;
  // The same for the role, by all its needs together, and over all the offers.
  int RoleRoom(int offer, int role) const;
  int64_t RoleRoom(int role) const;

  // Room() as far as CPUs, memory and devices go.
  int ResourceRoom(int offer, int need) const;
  // How many tasks the offer holds by that need, or of that role, and how many the role has in all.
  int Count(int offer, int need) const { return by_need_[At(offer, need)].count; }
  int RoleCount(int offer, int role) const { return by_role_[RoleAt(offer, role)].count; }
  int Size(int role) const { return sizes_[role]; }
  // How many of the tasks in Count() are not pinned.
  int Movable(int offer, int need) const;

  // Adds tasks, which must fit. A negative number takes tasks away.
  void Add(int offer, int need, int tasks);
  // Adds one task that must stay, if it fits. One that was `claimed` brings its
  // own slot, and may run on a host that its role does not name.
  bool Pin(int offer, int need, bool claimed);
  // Leaves the offer out: it has no more room.
  void Close(int offer);

 private:
  struct Free {
    int open_slots = 0;
    int cpus = 0;
    int64_t memory = 0;
  };
  struct RoleCell {
    // The slots that are offered for this role alone.
    int own_slots = 0;
    int count = 0;
    bool allowed = true;
  };
  struct NeedCell {
    int count = 0;
    int pinned = 0;
  };

  void ListNeeds(int role);
  void CountFreeResources(int offer);
  int SlotRoom(int offer, int role) const;

  size_t At(size_t offer, int need) const { return offer * needs_.size() + need; }
  size_t RoleAt(size_t offer, int role) const { return offer * sizes_.size() + role; }
  size_t TypeAt(size_t offer, int type) const { return offer * types_.size() + type; }

  const v1::Shape* shape_;
  Offers offers_;
  std::vector<Need> needs_;
  std::vector<std::vector<int>> needs_of_;
  std::vector<int> sharing_needs_;
  std::vector<std::string> types_;
  std::vector<int> sizes_;
  std::vector<Free> free_;
  std::vector<RoleCell> by_role_;
  std::vector<NeedCell> by_need_;
  // The devices that no task holds for itself alone.
  std::vector<int> devices_;
};

}  // namespace muster::placement
