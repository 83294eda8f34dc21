// The one function that decides where tasks run, for every attempt and for --dry-run. A spare is an
// offer that it leaves unused, and a resize is a new call.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/job.pb.h"

namespace muster {

// Where one task runs.
struct SlotAssignment {
  // The place of its offer in the list, or -1 for a sidecar that found no room.
  int offer = -1;
  int slot = 0;
  // These are as in v1::Assignment.
  std::string device_type;
  std::vector<std::string> devices;
  std::vector<int32_t> cpus;

  bool operator==(const SlotAssignment&) const = default;
};

// For each role of the shape, in declared order, its tasks' assignments by index.
using JobPlacement = std::vector<std::vector<SlotAssignment>>;

// Places the tasks of a valid `shape` on `offers`, which come in order of
// preference. It is deterministic, and linear in tasks plus slots for a given
// number of roles.
//
// - A slot that claims a task gets it; of two such slots the earlier does.
// - Within a role, indices follow the order of the offers and are contiguous on
//   each, as far as claims allow. Roles are served in the order of their ranks,
//   so the first ranked role starts on the first host that can take it.
// - A role gets as many tasks as fit between its least and most. No more than
//   `max_nodes` offers are used, and no fewer than `min_nodes` must be on offer.
// - A sidecar that finds no room gets an assignment with no offer.
// - Where the job keeps its size, each task whose `previous` assignment still has an
//   offer stays on it, and the others move to offers with room. `previous` is
//   empty for a first attempt.
//
// Fails with RESOURCE_EXHAUSTED, saying what was asked and what is free where,
// if any worker or service role would get less than its least.
absl::StatusOr<JobPlacement> Place(const v1::Shape& shape,
                                   absl::Span<const v1::Offer* const> offers,
                                   const JobPlacement& previous);

}  // namespace muster
