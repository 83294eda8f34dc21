#include "service/core/membership/place_members.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "proto/policy.h"

namespace muster {
namespace {

// Returns the wanted members in the user's order, with spares last. Of two members with one node
// rank, the one that has no tasks counts as a spare.
template <typename Predicate>
Members InOrder(const Roster& roster, const JobPlacement& previous, Predicate wanted) {
  std::vector<bool> placed(roster.members().size());
  for (const auto& assignments : previous) {
    for (const SlotAssignment& assignment : assignments) {
      if (assignment.offer >= 0) placed[assignment.offer] = true;
    }
  }
  const auto rank = [](const Member* member) {
    return member->offer().has_node_rank() ? member->offer().node_rank()
                                           : std::numeric_limits<int>::max();
  };
  Members members;
  for (const Member& member : roster.members()) {
    if (wanted(member)) members.push_back(&member);
  }
  std::ranges::stable_sort(members, {}, [&](const Member* member) {
    const bool idle = !placed[member->number()];
    return std::tuple(member->record.spare(), member->record.spare() && idle, rank(member), idle);
  });
  Members first;
  Members duplicates;
  for (const Member* member : members) {
    const bool duplicate =
        !first.empty() && member->offer().has_node_rank() && rank(first.back()) == rank(member);
    (duplicate ? duplicates : first).push_back(member);
  }
  first.insert(first.end(), duplicates.begin(), duplicates.end());
  return first;
}

absl::StatusOr<JobPlacement> PlaceOn(const v1::Shape& shape, const Roster& roster,
                                     const Members& members, JobPlacement previous) {
  std::vector<const v1::Offer*> offers;
  std::vector<int> offer_of_member(roster.members().size(), -1);
  for (const Member* member : members) {
    offer_of_member[member->number()] = static_cast<int>(offers.size());
    offers.push_back(&member->offer());
  }
  for (auto& assignments : previous) {
    for (SlotAssignment& assignment : assignments) {
      assignment.offer = assignment.offer < 0 ? -1 : offer_of_member[assignment.offer];
    }
  }
  ASSIGN_OR_RETURN(JobPlacement placement, Place(shape, offers, previous));
  for (auto& assignments : placement) {
    for (SlotAssignment& assignment : assignments) {
      assignment.offer = assignment.offer < 0 ? -1 : members[assignment.offer]->number();
    }
  }
  return placement;
}

// Tries first with only as many spares as there are hosts to stand in for.
absl::StatusOr<JobPlacement> PlaceSparingly(const v1::Shape& shape, const Roster& roster,
                                            const Members& members, const JobPlacement& previous) {
  const auto is_spare = [](const Member* member) { return member->record.spare(); };
  if (std::any_of(members.begin(), members.end(), is_spare)) {
    int64_t vacancies = std::count_if(roster.members().begin(), roster.members().end(),
                                      [](const Member& member) {
                                        return !member.record.spare() && !member.record.replaced();
                                      }) -
                        std::count_if(members.begin(), members.end(), std::not_fn(is_spare));
    Members fewer;
    for (const Member* member : members) {
      if (!is_spare(member) || vacancies-- > 0) fewer.push_back(member);
    }
    absl::StatusOr<JobPlacement> placement = PlaceOn(shape, roster, fewer, previous);
    if (placement.ok()) return placement;
  }
  return PlaceOn(shape, roster, members, previous);
}

}  // namespace

v1::Shape WithoutResources(v1::Shape shape) {
  for (v1::Role& role : *shape.mutable_roles()) role.clear_resources();
  return shape;
}

const v1::Device* DeviceThatKeepsOut(const v1::Inventory& inventory) {
  if (!inventory.all_or_none()) return nullptr;
  for (const v1::Device& device : inventory.devices()) {
    if (!device.busy().empty()) return &device;
  }
  return nullptr;
}

std::vector<const Member*> AvailableInOrder(const Roster& roster, const JobPlacement& previous) {
  return InOrder(roster, previous, std::mem_fn(&Member::available));
}

int CountPlacedTasks(const v1::Shape& shape, const JobPlacement& placement) {
  int tasks = 0;
  for (size_t role = 0; role < placement.size(); ++role) {
    if (shape.roles(static_cast<int>(role)).kind() == v1::Role::SIDECAR) continue;
    tasks += static_cast<int>(placement[role].size());
  }
  return tasks;
}

Members HostsOf(const JobPlacement& placement, const Roster& roster) {
  std::vector<bool> used(roster.members().size());
  for (const auto& assignments : placement) {
    for (const SlotAssignment& task : assignments) {
      if (task.offer >= 0) used[task.offer] = true;
    }
  }
  Members hosts;
  for (const Member& member : roster.members()) {
    if (used[member.number()]) hosts.push_back(&member);
  }
  return hosts;
}

absl::StatusOr<JobPlacement> ChoosePlacement(const record::Job& job, const Roster& roster,
                                             const JobPlacement& previous) {
  const v1::Shape& shape = job.shape();
  Members members = AvailableInOrder(roster, previous);
  std::erase_if(members, [](const Member* member) {
    return DeviceThatKeepsOut(member->offer().inventory()) != nullptr;
  });
  ASSIGN_OR_RETURN(JobPlacement placement, PlaceSparingly(shape, roster, members, previous));
  const auto try_without = [&](auto unwanted, bool may_shrink) {
    Members fewer = members;
    if (std::erase_if(fewer, unwanted) == 0) return;
    absl::StatusOr<JobPlacement> without = PlaceSparingly(shape, roster, fewer, previous);
    if (!without.ok()) return;
    if (!may_shrink && CountPlacedTasks(shape, *without) < CountPlacedTasks(shape, placement)) {
      return;
    }
    members = std::move(fewer);
    placement = *std::move(without);
  };
  try_without([](const Member* member) { return !member->fault().empty(); }, MayChangeSize(shape));
  try_without([](const Member* member) { return member->record.blame() >= kBlameToGiveWay; },
              /*may_shrink=*/false);
  return placement;
}

absl::StatusOr<JobPlacement> BestCasePlacement(const record::Job& job, const Roster& roster) {
  const Members members = InOrder(roster, {}, [](const Member& member) { return !member.gone(); });
  return PlaceSparingly(WithoutResources(job.shape()), roster, members, {});
}

}  // namespace muster
