#include "service/core/shortfall.h"

#include <algorithm>
#include <deque>

#include "absl/strings/str_join.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "proto/tasks.h"
#include "service/core/seating.h"

namespace muster {
namespace {

v1::Offer OpenOffer(std::string name, int slots) {
  v1::Offer offer;
  offer.set_name(std::move(name));
  for (int i = 0; i < slots; ++i) offer.add_slots();
  return offer;
}

int WantedTasks(const v1::Shape& shape) {
  int tasks = 0;
  for (const v1::Role& role : shape.roles()) {
    if (role.kind() != v1::Role::SIDECAR) tasks += std::max(role.count(), LeastCount(role));
  }
  return tasks;
}

// The job's offers as they would be with nobody missing.
struct FullHouse {
  void Add(const v1::Offer& offer, bool is_missing) {
    offers.push_back(&offer);
    missing.push_back(is_missing);
  }
  void Imagine(v1::Offer offer) { Add(imagined.emplace_back(std::move(offer)), true); }

  std::vector<const v1::Offer*> offers;
  std::vector<bool> missing;
  std::deque<v1::Offer> imagined;
};

// Agents that join by themselves are unknown until they do, but their node ranks are not.
void FillWithJoins(const v1::Shape& shape, const std::vector<const Member*>& present,
                   FullHouse& house) {
  if (present.empty()) return;
  const int slots = present[0]->offer().slots_size();
  // No job has a use for more.
  const int nodes = std::min(shape.max_nodes(), kMaxTasks / std::max(slots, 1) + 1);
  int next_rank = 0;
  const auto imagine_up_to = [&](int rank) {
    for (; next_rank < std::min(rank, nodes); ++next_rank) {
      house.Imagine(OpenOffer(absl::StrCat("node ", next_rank), slots));
    }
  };
  for (const Member* member : present) {
    if (member->offer().has_node_rank()) {
      imagine_up_to(member->offer().node_rank());
      next_rank = std::max(next_rank, std::min(member->offer().node_rank(), kMaxTasks) + 1);
    }
    house.Add(member->offer(), false);
  }
  if (next_rank > 0) imagine_up_to(shape.max_nodes());
}

std::string NameHosts(const std::vector<std::string>& names) {
  constexpr size_t kNamed = 8;
  if (names.size() <= kNamed) return absl::StrJoin(names, ", ");
  return absl::StrCat(absl::StrJoin(names.begin(), names.begin() + kNamed, ", "), " and ",
                      names.size() - kNamed, " more");
}

}  // namespace

Shortfall FindShortfall(const record::Job& job, const Roster& roster) {
  v1::Shape shape = WithoutResources(job.shape());
  FullHouse house;
  if (job.launched()) {
    for (const Member& member : roster.members()) {
      if (!member.record.spare()) house.Add(member.offer(), !member.available());
    }
  } else {
    FillWithJoins(shape, AvailableInOrder(roster, {}), house);
    if (house.imagined.empty()) house.Imagine(OpenOffer("", WantedTasks(shape)));
    for (v1::Role& role : *shape.mutable_roles()) {
      role.set_strategy(v1::Role::PACK);
      role.clear_hosts();
    }
  }
  shape.clear_min_nodes();
  shape.clear_max_nodes();

  std::vector<std::string> hosts;
  for (size_t i = 0; i < house.offers.size(); ++i) {
    const std::string& name = house.offers[i]->name();
    if (house.missing[i] && !name.empty()) hosts.push_back(name);
  }
  const absl::StatusOr<Seating> seating = Place(shape, house.offers, {});
  const bool slots_known =
      std::none_of(house.offers.begin(), house.offers.end(),
                   [](const v1::Offer* offer) { return offer->slots().empty(); });
  Shortfall shortfall;
  std::vector<v1::TaskId> missing;
  if (seating.ok() && slots_known) {
    for (int role = 0; role < shape.roles_size(); ++role) {
      if (shape.roles(role).kind() == v1::Role::SIDECAR) continue;
      for (size_t index = 0; index < (*seating)[role].size(); ++index) {
        if (!house.missing[(*seating)[role][index].offer]) continue;
        missing.push_back(MakeTaskId(shape.roles(role).name(), static_cast<int>(index)));
      }
    }
    shortfall.wanted = SeatedTasks(shape, *seating);
    shortfall.registered = shortfall.wanted - static_cast<int>(missing.size());
  } else {
    shortfall.wanted = WantedTasks(shape);
    shortfall.registered =
        static_cast<int>(std::min<int64_t>(roster.available_slots(), shortfall.wanted));
  }

  const bool by_nodes = missing.empty() && (!hosts.empty() || job.shape().max_nodes() > 0);
  const int nodes =
      job.launched() ? static_cast<int>(house.offers.size()) : job.shape().max_nodes();
  shortfall.text =
      by_nodes ? absl::StrCat(std::min(roster.available(), nodes), "/", nodes, " hosts registered")
               : absl::StrCat(shortfall.registered, "/", shortfall.wanted, " registered");
  if (!missing.empty()) {
    absl::StrAppend(&shortfall.text, ", missing: ", FormatTasks(missing));
    if (!hosts.empty()) absl::StrAppend(&shortfall.text, " (", NameHosts(hosts), ")");
  } else if (!hosts.empty()) {
    absl::StrAppend(&shortfall.text, ", missing: ", NameHosts(hosts));
  }
  return shortfall;
}

}  // namespace muster
