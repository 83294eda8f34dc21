// Chooses whose offers to put before Place(). In these seatings, a seat's `offer`
// is a member's number.
#pragma once

#include <string>

#include "service/core/placement.h"
#include "service/core/roster.h"

namespace muster {

// Seats the job on the members that are available. Spares only stand in for other
// hosts, and a host that keeps failing the job gives way where that costs no task.
absl::StatusOr<Seating> ChooseSeating(const record::Job& job, const Roster& roster,
                                      const Seating& previous);

// Seats the job as if every expected or disconnected member were there, with all
// that its tasks could want but slots. An error means that waiting cannot help.
absl::StatusOr<Seating> HopedSeating(const record::Job& job, const Roster& roster);

// In the user's order, with spares last.
std::vector<const Member*> AvailableInOrder(const Roster& roster, const Seating& previous);
v1::Shape WithoutResources(v1::Shape shape);
// The workers and services that are seated.
int SeatedTasks(const v1::Shape& shape, const Seating& seating);

record::Seating ToRecord(const Seating& seating);
// Fails if the record does not fit the job and its members.
absl::StatusOr<Seating> FromRecord(const record::Seating& stored, const record::Job& job,
                                   const Roster& roster);

}  // namespace muster
