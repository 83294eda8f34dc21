// Placement settles the roles' sizes first, then where those tasks go, and last
// each task's seat. Packing tasks of several sizes is NP-hard, so a step tries
// the plain order first and then a few better ones.
#include "service/core/placement.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "service/core/placement_fill.h"
#include "service/core/placement_hosts.h"
#include "service/core/placement_ledger.h"
#include "service/core/placement_report.h"
#include "service/core/placement_seats.h"

namespace muster {
namespace placement {
namespace {

struct Goal {
  int least = 0;
  int most = 0;
};

struct Solution {
  Ledger ledger;
  std::vector<Tie> ties;
};

bool IsOptional(const v1::Shape& shape, int role) {
  return shape.roles(role).kind() == v1::Role::SIDECAR;
}

std::vector<Goal> DeclaredGoals(const v1::Shape& shape) {
  int unspoken = kMaxTasks;
  for (const v1::Role& role : shape.roles()) unspoken -= role.count();
  std::vector<Goal> goals;
  for (const v1::Role& role : shape.roles()) {
    goals.push_back({LeastCount(role), role.count() > 0 ? role.count() : unspoken});
  }
  return goals;
}

// The claims, then the tasks that nobody claims and that have a previous seat.
std::vector<Tie> ListTies(const v1::Shape& shape, Offers offers, const Seating& previous) {
  std::vector<Tie> ties;
  absl::flat_hash_set<std::pair<int, int>> claimed;
  const int num_offers = static_cast<int>(offers.size());
  const auto seat_on = [&](int role, int index, int offer) {
    const bool known = role < std::ssize(previous) && index < std::ssize(previous[role]);
    return known && previous[role][index].offer == offer ? &previous[role][index] : nullptr;
  };
  for (int offer = 0; offer < num_offers; ++offer) {
    for (int place = 0; place < offers[offer]->slots_size(); ++place) {
      const v1::Slot& slot = offers[offer]->slots(place);
      const int role = slot.has_index() && slot.index() >= 0 ? FindRole(shape, slot.role()) : -1;
      if (role < 0 || !claimed.emplace(role, slot.index()).second) continue;
      ties.push_back({role, slot.index(), offer, place, seat_on(role, slot.index(), offer)});
    }
  }
  for (int role = 0; role < std::min<int64_t>(shape.roles_size(), std::ssize(previous)); ++role) {
    for (int index = 0; index < std::ssize(previous[role]); ++index) {
      const Seat& seat = previous[role][index];
      if (seat.offer < 0 || seat.offer >= num_offers || claimed.contains({role, index})) continue;
      ties.push_back({role, index, seat.offer, -1, &seat});
    }
  }
  return ties;
}

// Gives the task the type of device that it had, or else the best that is free.
bool PinTask(Ledger& ledger, Tie& tie) {
  for (const bool as_before : {true, false}) {
    for (const int need : ledger.NeedsOf(tie.role)) {
      const bool same =
          tie.previous != nullptr && tie.previous->device_type == ledger.needs()[need].device_type;
      if (same != as_before || !ledger.Pin(tie.offer, need, tie.claim >= 0)) continue;
      tie.need = need;
      return true;
    }
  }
  return false;
}

// Serves the roles in one order: the least of each, then sidecars, then ranges,
// and last the role that takes whatever is left.
absl::StatusOr<Solution> SolveInOrder(Ledger ledger, const std::vector<Goal>& goals,
                                      const std::vector<Tie>& ties, const std::vector<int>& order,
                                      decltype(Fill) fill) {
  const v1::Shape& shape = ledger.shape();
  std::vector<std::vector<Tie>> ties_of(goals.size());
  for (const Tie& tie : ties) {
    if (tie.index < goals[tie.role].most) ties_of[tie.role].push_back(tie);
  }
  std::vector<Tie> pinned;
  for (const int role : order) {
    for (Tie& tie : ties_of[role]) {
      if (PinTask(ledger, tie)) {
        pinned.push_back(tie);
      } else if (tie.claim >= 0 && !IsOptional(shape, role)) {
        return Shortage(shape, ledger.offers().subspan(tie.offer, 1), role,
                        absl::StrCat("the host that claims ", shape.roles(role).name(), ":",
                                     tie.index, " has no room for it"));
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
                               const std::vector<Tie>& ties) {
  const std::vector<int> by_rank = RankOrder(empty.shape());
  auto solution = SolveInOrder(empty, goals, ties, by_rank, Fill);
  if (solution.ok() || by_rank.size() == 1) return solution;

  std::vector<std::pair<bool, int64_t>> ease;
  ease.reserve(goals.size());
  for (int role = 0; role < std::ssize(goals); ++role) {
    ease.emplace_back(IsOptional(empty.shape(), role), empty.RoleRoom(role));
  }
  std::vector<int> hardest_first = by_rank;
  absl::c_stable_sort(hardest_first, [&](int a, int b) { return ease[a] < ease[b]; });
  solution = SolveInOrder(empty, goals, ties, hardest_first, FillByMoving);
  if (solution.ok() || hardest_first == by_rank) return solution;
  auto last = SolveInOrder(empty, goals, ties, by_rank, FillByMoving);
  return last.ok() ? last : solution;
}

// The most tasks that the role can have with no gap in its indices, since a
// claim may lie beyond the tasks that a range has found room for.
int GaplessSize(const Solution& solution, int role) {
  int size = solution.ledger.Size(role);
  std::vector<int> indices;
  for (const Tie& tie : solution.ties) {
    if (tie.role == role) indices.push_back(tie.index);
  }
  absl::c_sort(indices);
  for (; !indices.empty() && indices.back() >= size; indices.pop_back()) --size;
  return size;
}

absl::StatusOr<Solution> SolveSizes(const Ledger& empty, const std::vector<Tie>& claims) {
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

absl::StatusOr<Seating> PlaceOn(const Ledger& empty, const std::vector<Tie>& ties,
                                const std::vector<Tie>& claims, const Seating& previous) {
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
    auto better = Solve(empty, goals, same_size ? ties : claims);
    if (better.ok()) solution = *std::move(better);
  }

  std::vector<int> sizes;
  sizes.reserve(goals.size());
  for (int role = 0; role < shape.roles_size(); ++role) {
    sizes.push_back(std::max(solution.ledger.Size(role), goals[role].least));
  }
  for (const Tie& tie : solution.ties) sizes[tie.role] = std::max(sizes[tie.role], tie.index + 1);
  return MakeSeats(solution.ledger, std::move(solution.ties), sizes);
}

absl::StatusOr<Seating> PlaceAll(const v1::Shape& shape, Offers offers, const Seating& previous) {
  if (std::ssize(offers) < shape.min_nodes()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("asked for ", shape.min_nodes() == shape.max_nodes() ? "" : "at least ",
                     Plural(shape.min_nodes(), "node"), ", but there ",
                     offers.size() == 1 ? "is " : "are ", offers.size()));
  }
  const Ledger empty(shape, offers);
  const std::vector<Tie> ties = ListTies(shape, offers, previous);
  std::vector<Tie> claims;
  absl::flat_hash_set<int> claimants;
  for (const Tie& tie : ties) {
    if (tie.claim < 0) break;
    claims.push_back(tie);
    claimants.insert(tie.offer);
  }
  if (shape.max_nodes() == 0 || std::ssize(offers) <= shape.max_nodes()) {
    return PlaceOn(empty, ties, claims, previous);
  }
  if (std::ssize(claimants) > shape.max_nodes()) {
    return absl::ResourceExhaustedError(absl::StrCat("asked for at most ",
                                                     Plural(shape.max_nodes(), "node"), ", but ",
                                                     claimants.size(), " claim tasks"));
  }
  absl::StatusOr<Seating> seating;
  for (const Favour favour : {Favour::kEarliest, Favour::kRoomiest}) {
    Ledger chosen = empty;
    ChooseHosts(chosen, ties, favour);
    seating = PlaceOn(chosen, ties, claims, previous);
    if (seating.ok()) return seating;
  }
  return Annotate(seating.status(), "on at most " + Plural(shape.max_nodes(), "node"));
}

}  // namespace
}  // namespace placement

absl::StatusOr<Seating> Place(const v1::Shape& shape, absl::Span<const v1::Offer* const> offers,
                              const Seating& previous) {
  return placement::PlaceAll(shape, offers, previous);
}

}  // namespace muster
