// Which offers take part, when a job may use fewer than it has.
#pragma once

#include <vector>

#include "service/core/placement/assign_slots.h"
#include "service/core/placement/ledger.h"

namespace muster::placement {

enum class Favour { kEarliest, kRoomiest };

// Closes all but the shape's `max_nodes` offers of an empty ledger. It keeps
// those that `bound_tasks` name, then enough for the least count of each role, then
// the others that have room, by `favour`.
void ChooseHosts(Ledger& ledger, const std::vector<BoundTask>& bound_tasks, Favour favour);

}  // namespace muster::placement
