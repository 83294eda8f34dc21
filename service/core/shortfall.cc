#include "service/core/shortfall.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_join.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "proto/tasks.h"
#include "service/core/seating.h"

namespace muster {
namespace {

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
    if (is_missing && !offer.name().empty()) missing_hosts.push_back(offer.name());
  }
  // All that are imagined have as many slots, and there may be very many, so they share an offer.
  void Imagine(int slots) {
    if (!imagined) imagined.emplace();
    while (imagined->slots_size() < slots) imagined->add_slots();
    Add(*imagined, true);
  }

  std::vector<const v1::Offer*> offers;
  std::vector<bool> missing;
  std::vector<std::string> missing_hosts;
  std::optional<v1::Offer> imagined;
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
      house.Imagine(slots);
      house.missing_hosts.push_back(absl::StrCat("node ", next_rank));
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
    if (!house.imagined) house.Imagine(WantedTasks(shape));
    for (v1::Role& role : *shape.mutable_roles()) {
      role.set_strategy(v1::Role::PACK);
      role.clear_hosts();
    }
  }
  shape.clear_min_nodes();
  shape.clear_max_nodes();

  const std::vector<std::string>& hosts = house.missing_hosts;
  const absl::StatusOr<Seating> seating = Place(shape, house.offers, {});
  const bool slots_known =
      std::none_of(house.offers.begin(), house.offers.end(),
                   [](const v1::Offer* offer) { return offer->slots().empty(); });
  Shortfall shortfall;
  // For each role that lacks any, such as "worker:6-7".
  std::vector<std::string> missing;
  if (seating.ok() && slots_known) {
    shortfall.registered = shortfall.wanted = SeatedTasks(shape, *seating);
    for (int role = 0; role < shape.roles_size(); ++role) {
      if (shape.roles(role).kind() == v1::Role::SIDECAR) continue;
      std::vector<int> indices;
      for (int index = 0; index < std::ssize((*seating)[role]); ++index) {
        if (house.missing[(*seating)[role][index].offer]) indices.push_back(index);
      }
      if (indices.empty()) continue;
      shortfall.registered -= static_cast<int>(indices.size());
      missing.push_back(
          absl::StrCat(shape.roles(role).name(), ":", FormatIndices(std::move(indices))));
    }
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
    absl::StrAppend(&shortfall.text, ", missing: ", absl::StrJoin(missing, ","));
    if (!hosts.empty()) absl::StrAppend(&shortfall.text, " (", NameHosts(hosts), ")");
  } else if (!hosts.empty()) {
    absl::StrAppend(&shortfall.text, ", missing: ", NameHosts(hosts));
  }
  return shortfall;
}

}  // namespace muster
