#include "service/core/placement/choose_hosts.h"

#include <numeric>

#include "absl/algorithm/container.h"
#include "proto/shape.h"

namespace muster::placement {

void ChooseHosts(Ledger& ledger, const std::vector<BoundTask>& bound_tasks, Favour favour) {
  const v1::Shape& shape = ledger.shape();
  std::vector<int> roles = RankOrder(shape);
  std::erase_if(roles, [&](int role) { return shape.roles(role).kind() == v1::Role::SIDECAR; });
  std::vector<int64_t> room(ledger.num_offers());
  for (int offer = 0; offer < ledger.num_offers(); ++offer) {
    for (const int role : roles) room[offer] += ledger.RoleRoom(offer, role);
  }
  std::vector<int> order(room.size());
  std::iota(order.begin(), order.end(), 0);
  if (favour == Favour::kRoomiest) {
    absl::c_stable_sort(order, [&](int a, int b) { return room[a] > room[b]; });
  }

  std::vector<bool> chosen(room.size());
  int left = shape.max_nodes();
  const auto choose = [&](int offer) {
    if (left == 0 || chosen[offer]) return;
    chosen[offer] = true;
    --left;
  };
  for (const BoundTask& bound : bound_tasks) {
    if (bound.claim >= 0 || (favour == Favour::kEarliest && room[bound.offer] > 0)) {
      choose(bound.offer);
    }
  }
  // A role that few hosts can serve chooses before the rest fill the list.
  std::vector<int64_t> reach(shape.roles_size());
  for (const int role : roles) reach[role] = ledger.RoleRoom(role);
  absl::c_stable_sort(roles, [&](int a, int b) { return reach[a] < reach[b]; });
  for (const int role : roles) {
    int64_t missing = LeastCount(shape.roles(role));
    for (const int offer : order) missing -= chosen[offer] ? ledger.RoleRoom(offer, role) : 0;
    for (const int offer : order) {
      if (missing <= 0) break;
      if (chosen[offer] || ledger.RoleRoom(offer, role) == 0) continue;
      choose(offer);
      missing -= ledger.RoleRoom(offer, role);
    }
  }
  for (const int offer : order) {
    if (room[offer] > 0) choose(offer);
  }
  for (const int offer : order) {
    choose(offer);
    if (!chosen[offer]) ledger.Close(offer);
  }
}

}  // namespace muster::placement
