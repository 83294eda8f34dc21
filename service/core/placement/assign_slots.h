// From a ledger's counts to each task's index, slot, devices and CPUs.
#pragma once

#include <vector>

#include "service/core/placement/ledger.h"
#include "service/core/placement/placement.h"

namespace muster::placement {

// A task that is bound to an offer: because a slot there claims it, or it ran there before, or at
// last because the ledger has room for it there.
struct BoundTask {
  int role = 0;
  int index = 0;
  int offer = 0;
  // The slot that claims it, or -1.
  int claim = -1;
  // Its previous assignment, if that was on this offer. It keeps what it can of that.
  const SlotAssignment* previous = nullptr;
  // The need by which the ledger counts it, or -1 until it does.
  int need = -1;
};

// `bound_tasks` are the ledger's pinned tasks. Each role gets `sizes` assignments; those that
// the ledger has no task for are left without an offer.
JobPlacement AssignSlots(const Ledger& ledger, std::vector<BoundTask> bound_tasks,
                         const std::vector<int>& sizes);

}  // namespace muster::placement
