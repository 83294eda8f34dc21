// Chooses which members' offers to give to Place(), and in which order. In the placements that
// these functions take and return, each `offer` is a member's number.
#pragma once

#include "service/core/membership/roster.h"
#include "service/core/placement/placement.h"

namespace muster {

// One failure can be the program's; the second on one host makes it a suspect.
inline constexpr int kBlameToGiveWay = 2;

using Members = std::vector<const Member*>;

// Places the job on the members that are available. Spares only stand in for other hosts. The hosts
// that have a fault are left out if the job can do without them all, and a host that keeps failing
// the job is left out where that costs no task.
absl::StatusOr<JobPlacement> ChoosePlacement(const record::Job& job, const Roster& roster,
                                             const JobPlacement& previous);

// Places the job as if every expected or disconnected member were there, with unlimited devices,
// CPUs and memory. An error means that waiting for those members cannot help.
absl::StatusOr<JobPlacement> BestCasePlacement(const record::Job& job, const Roster& roster);

// Returns the first busy device of a host that takes part with all its devices or none, or null.
const v1::Device* DeviceThatKeepsOut(const v1::Inventory& inventory);

// Returns the available members in the user's order, with spares last.
std::vector<const Member*> AvailableInOrder(const Roster& roster, const JobPlacement& previous);
v1::Shape WithoutResources(v1::Shape shape);
// Counts the workers and services.
int CountPlacedTasks(const v1::Shape& shape, const JobPlacement& placement);
// Returns the members that have any task, in the roster's order.
Members HostsOf(const JobPlacement& placement, const Roster& roster);

}  // namespace muster
