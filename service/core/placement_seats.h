// From a ledger's counts to each task's index, slot, devices and CPUs.
#pragma once

#include <vector>

#include "service/core/placement.h"
#include "service/core/placement_ledger.h"

namespace muster::placement {

// A task that belongs on a certain offer.
struct Tie {
  int role = 0;
  int index = 0;
  int offer = 0;
  // The slot that claims it, or -1.
  int claim = -1;
  // Where it sat before, if on this offer. It keeps what it can of that.
  const Seat* previous = nullptr;
  // How it is counted in the ledger, once it is.
  int need = -1;
};

// `ties` are the ledger's pinned tasks. Each role gets `sizes` seats; those that
// the ledger has no task for are left without an offer.
Seating MakeSeats(const Ledger& ledger, std::vector<Tie> ties, const std::vector<int>& sizes);

}  // namespace muster::placement
