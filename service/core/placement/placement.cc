// Placement settles the roles' sizes first, then where those tasks go, and last
// each task's assignment. Packing tasks of several sizes is NP-hard, so a step tries
// the plain order first and then a few better ones.
#include "service/core/placement/placement.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "proto/shape.h"
#include "service/core/placement/assign_slots.h"
#include "service/core/placement/choose_hosts.h"
#include "service/core/placement/fill.h"
#include "service/core/placement/ledger.h"
#include "service/core/placement/shortage.h"

namespace muster {
namespace placement {
namespace {

struct Goal {
  int least = 0;
  int most = 0;
};

struct Solution {
  Ledger ledger;
  std::vector<BoundTask> bound_tasks;
};

bool IsOptional(const v1::Shape& shape, int role) {
  return shape.roles(role).kind() == v1::Role::SIDECAR;
}

std::vector<Goal> DeclaredGoals(const v1::Shape& shape) {
  int uncounted = kMaxTasks;
  for (const v1::Role& role : shape.roles()) uncounted -= role.count();
  std::vector<Goal> goals;
  for (const v1::Role& role : shape.roles()) {
    goals.push_back({LeastCount(role), role.count() > 0 ? role.count() : uncounted});
  }
  return goals;
}

// Lists the claimed tasks, then the tasks that nobody claims and that have a previous assignment.
std::vector<BoundTask> ListBoundTasks(const v1::Shape& shape, Offers offers,
                                      const JobPlacement& previous) {
  std::vector<BoundTask> bound_tasks;
  absl::flat_hash_set<std::pair<int, int>> claimed;
  const int num_offers = static_cast<int>(offers.size());
  const auto assignment_on = [&](int role, int index, int offer) {
    const bool known = role < std::ssize(previous) && index < std::ssize(previous[role]);
    return known && previous[role][index].offer == offer ? &previous[role][index] : nullptr;
  };
  for (int offer = 0; offer < num_offers; ++offer) {
    for (int place = 0; place < offers[offer]->slots_size(); ++place) {
      const v1::Slot& slot = offers[offer]->slots(place);
      const int role = slot.has_index() && slot.index() >= 0 ? FindRole(shape, slot.role()) : -1;
      if (role < 0 || !claimed.emplace(role, slot.index()).second) continue;
      bound_tasks.push_back(
          {role, slot.index(), offer, place, assignment_on(role, slot.index(), offer)});
    }
  }
  for (int role = 0; role < std::min<int64_t>(shape.roles_size(), std::ssize(previous)); ++role) {
    for (int index = 0; index < std::ssize(previous[role]); ++index) {
      const SlotAssignment& assignment = previous[role][index];
      if (assignment.offer < 0 || assignment.offer >= num_offers ||
          claimed.contains({role, index})) {
        continue;
      }
      bound_tasks.push_back({role, index, assignment.offer, -1, &assignment});
    }
  }
  return bound_tasks;
}

// Gives the task the type of device that it had, or else the best that is free.
bool PinTask(Ledger& ledger, BoundTask& bound) {
  for (const bool as_before : {true, false}) {
    for (const int need : ledger.NeedsOf(bound.role)) {
      const bool same = bound.previous != nullptr &&
                        bound.previous->device_type == ledger.needs()[need].device_type;
      if (same != as_before || !ledger.Pin(bound.offer, need, bound.claim >= 0)) continue;
      bound.need = need;
      return true;
    }
  }
  return false;
}

// Serves the roles in one order: the least of each, then sidecars, then ranges,
// and last the role that takes whatever is left.
absl::StatusOr<Solution> SolveInOrder(Ledger ledger, const std::vector<Goal>& goals,
                                      const std::vector<BoundTask>& bound_tasks,
                                      const std::vector<int>& order, decltype(Fill) fill) {
  const v1::Shape& shape = ledger.shape();
  std::vector<std::vector<BoundTask>> bound_by_role(goals.size());
  for (const BoundTask& bound : bound_tasks) {
    if (bound.index < goals[bound.role].most) bound_by_role[bound.role].push_back(bound);
  }
  std::vector<BoundTask> pinned;
  for (const int role : order) {
    for (BoundTask& bound : bound_by_role[role]) {
      if (PinTask(ledger, bound)) {
        pinned.push_back(bound);
      } else if (bound.claim >= 0 && !IsOptional(shape, role)) {
        return Shortage(shape, ledger.offers().subspan(bound.offer, 1), role,
                        absl::StrCat("the host that claims ", shape.roles(role).name(), ":",
                                     bound.index, " has no room for it"));
      }
    }
  }
  for (const int role : order) {
    if (IsOptional(shape, role)) continue;
    const int64_t alone = ledger.Size(role);
    fill(ledger, role, goals[role].least);
    if (ledger.Size(role) >= goals[role].least) continue;
    const bool crowded = role != order.front() || alone != std::ssize(pinned);
    return Shortage(shape, ledger.offers(), role,
                    absl::StrCat("there is room for ", ledger.Size(role),
                                 crowded ? " beside the other roles" : ""));
  }
  for (const int role : order) FillByMoving(ledger, role, goals[role].least);
  std::vector<int> growing = RankOrder(shape);
  absl::c_stable_partition(growing, [&](int role) { return shape.roles(role).count() > 0; });
  for (const int role : growing) FillByMoving(ledger, role, goals[role].most);
  return Solution{std::move(ledger), std::move(pinned)};
}

absl::StatusOr<Solution> Solve(const Ledger& empty, const std::vector<Goal>& goals,
                               const std::vector<BoundTask>& bound_tasks) {
  const std::vector<int> by_rank = RankOrder(empty.shape());
  auto solution = SolveInOrder(empty, goals, bound_tasks, by_rank, Fill);
  if (solution.ok() || by_rank.size() == 1) return solution;

  std::vector<std::pair<bool, int64_t>> ease;
  ease.reserve(goals.size());
  for (int role = 0; role < std::ssize(goals); ++role) {
    ease.emplace_back(IsOptional(empty.shape(), role), empty.RoleRoom(role));
  }
  std::vector<int> hardest_first = by_rank;
  absl::c_stable_sort(hardest_first, [&](int a, int b) { return ease[a] < ease[b]; });
  solution = SolveInOrder(empty, goals, bound_tasks, hardest_first, FillByMoving);
  if (solution.ok() || hardest_first == by_rank) return solution;
  auto last = SolveInOrder(empty, goals, bound_tasks, by_rank, FillByMoving);
  return last.ok() ? last : solution;
}

// The most tasks that the role can have with no gap in its indices, since a
// claim may lie beyond the tasks that a range has found room for.
int GaplessSize(const Solution& solution, int role) {
  int size = solution.ledger.Size(role);
  std::vector<int> indices;
  for (const BoundTask& bound : solution.bound_tasks) {
    if (bound.role == role) indices.push_back(bound.index);
  }
  absl::c_sort(indices);
  for (; !indices.empty() && indices.back() >= size; indices.pop_back()) --size;
  return size;
}

absl::StatusOr<Solution> SolveSizes(const Ledger& empty, const std::vector<BoundTask>& claims) {
  const v1::Shape& shape = empty.shape();
  std::vector<Goal> goals = DeclaredGoals(shape);
  while (true) {
    ASSIGN_OR_RETURN(Solution solution, Solve(empty, goals, claims));
    bool settled = true;
    for (int role = 0; role < shape.roles_size(); ++role) {
      if (IsOptional(shape, role)) continue;
      const int size = GaplessSize(solution, role);
      if (size == solution.ledger.Size(role)) continue;
      goals[role].most = std::max(size, goals[role].least);
      settled = false;
    }
    if (settled) return solution;
  }
}

absl::StatusOr<JobPlacement> PlaceOn(const Ledger& empty, const std::vector<BoundTask>& bound_tasks,
                                     const std::vector<BoundTask>& claims,
                                     const JobPlacement& previous) {
  const v1::Shape& shape = empty.shape();
  ASSIGN_OR_RETURN(Solution solution, SolveSizes(empty, claims));

  std::vector<Goal> goals = DeclaredGoals(shape);
  bool same_size = previous.size() == goals.size();
  bool has_range = false;
  for (int role = 0; role < shape.roles_size(); ++role) {
    if (IsOptional(shape, role)) continue;
    const int size = solution.ledger.Size(role);
    same_size = same_size && std::ssize(previous[role]) == size;
    has_range |= size > goals[role].least;
    goals[role] = {size, size};
  }
  // Ranges grew around the other roles. With their sizes known they can go first.
  if (same_size || (has_range && goals.size() > 1)) {
    auto better = Solve(empty, goals, same_size ? bound_tasks : claims);
    if (better.ok()) solution = *std::move(better);
  }

  std::vector<int> sizes;
  sizes.reserve(goals.size());
  for (int role = 0; role < shape.roles_size(); ++role) {
    sizes.push_back(std::max(solution.ledger.Size(role), goals[role].least));
  }
  for (const BoundTask& bound : solution.bound_tasks) {
    sizes[bound.role] = std::max(sizes[bound.role], bound.index + 1);
  }
  return AssignSlots(solution.ledger, std::move(solution.bound_tasks), sizes);
}

absl::StatusOr<JobPlacement> PlaceAll(const v1::Shape& shape, Offers offers,
                                      const JobPlacement& previous) {
  if (std::ssize(offers) < shape.min_nodes()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "asked for ", IsResizable(shape) ? "at least " : "", Plural(shape.min_nodes(), "node"),
        ", but there ", offers.size() == 1 ? "is " : "are ", offers.size()));
  }
  const Ledger empty(shape, offers);
  const std::vector<BoundTask> bound_tasks = ListBoundTasks(shape, offers, previous);
  std::vector<BoundTask> claims;
  absl::flat_hash_set<int> claimants;
  for (const BoundTask& bound : bound_tasks) {
    if (bound.claim < 0) break;
    claims.push_back(bound);
    claimants.insert(bound.offer);
  }
  if (shape.max_nodes() == 0 || std::ssize(offers) <= shape.max_nodes()) {
    return PlaceOn(empty, bound_tasks, claims, previous);
  }
  if (std::ssize(claimants) > shape.max_nodes()) {
    return absl::ResourceExhaustedError(absl::StrCat("asked for at most ",
                                                     Plural(shape.max_nodes(), "node"), ", but ",
                                                     claimants.size(), " claim tasks"));
  }
  absl::StatusOr<JobPlacement> placement;
  for (const Favour favour : {Favour::kEarliest, Favour::kRoomiest}) {
    Ledger chosen = empty;
    ChooseHosts(chosen, bound_tasks, favour);
    placement = PlaceOn(chosen, bound_tasks, claims, previous);
    if (placement.ok()) return placement;
  }
  return Annotate(placement.status(), "on at most " + Plural(shape.max_nodes(), "node"));
}

}  // namespace
}  // namespace placement

absl::StatusOr<JobPlacement> Place(const v1::Shape& shape,
                                   absl::Span<const v1::Offer* const> offers,
                                   const JobPlacement& previous) {
  return placement::PlaceAll(shape, offers, previous);
}

}  // namespace muster
