// Finding room for one role's tasks.
#pragma once

#include "service/core/placement/ledger.h"

namespace muster::placement {

// Adds tasks until the role has `size`, or no offer has room: packed or spread,
// and of each device type only when the better ones have run out.
void Fill(Ledger& ledger, int role, int size);

// Goes on where Fill() stopped, by moving other roles' tasks to where they have
// room too. No role loses a task. Where only slots and hosts limit the roles,
// this finds room if any arrangement has it.
void FillByMoving(Ledger& ledger, int role, int size);

}  // namespace muster::placement
