#include "service/core/membership/shortfall.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/shape.h"
#include "proto/tasks.h"
#include "service/core/membership/place_members.h"

namespace muster {
namespace {

constexpr size_t kHostsNamed = 8;

int WantedTasks(const v1::Shape& shape) {
  int tasks = 0;
  for (const v1::Role& role : shape.roles()) {
    if (role.kind() != v1::Role::SIDECAR) tasks += std::max(role.count(), LeastCount(role));
  }
  return tasks;
}

// The job's offers as they would be with nobody missing.
struct ExpectedOffers {
  void Add(const v1::Offer& offer, bool is_missing) {
    offers.push_back(&offer);
    missing.push_back(is_missing);
    if (is_missing && !offer.name().empty()) missing_hosts.push_back(offer.name());
  }
  // Stands in for an agent that has not joined. There may be very many, so they share one offer.
  void AddPlaceholder(int slots) {
    if (!placeholder) placeholder.emplace();
    while (placeholder->slots_size() < slots) placeholder->add_slots();
    Add(*placeholder, true);
  }

  std::vector<const v1::Offer*> offers;
  std::vector<bool> missing;
  std::vector<std::string> missing_hosts;
  std::optional<v1::Offer> placeholder;
};

// Agents that join by themselves are unknown until they do, but their node ranks are not.
void AddJoiningAgents(const v1::Shape& shape, const std::vector<const Member*>& present,
                      ExpectedOffers& expected) {
  if (present.empty()) return;
  const int slots = present[0]->offer().slots_size();
  // No job has a use for more.
  const int nodes = std::min(shape.max_nodes(), kMaxTasks / std::max(slots, 1) + 1);
  int next_rank = 0;
  const auto add_placeholders_up_to = [&](int rank) {
    for (; next_rank < std::min(rank, nodes); ++next_rank) {
      expected.AddPlaceholder(slots);
      expected.missing_hosts.push_back(absl::StrCat("node ", next_rank));
    }
  };
  for (const Member* member : present) {
    if (member->offer().has_node_rank()) {
      add_placeholders_up_to(member->offer().node_rank());
      next_rank = std::max(next_rank, std::min(member->offer().node_rank(), kMaxTasks) + 1);
    }
    expected.Add(member->offer(), false);
  }
  if (next_rank > 0) add_placeholders_up_to(shape.max_nodes());
}

}  // namespace

Shortfall FindShortfall(const record::Job& job, const Roster& roster) {
  v1::Shape shape = WithoutResources(job.shape());
  ExpectedOffers expected;
  if (job.launched()) {
    for (const Member& member : roster.members()) {
      if (member.record.spare() || member.record.replaced()) continue;
      expected.Add(member.offer(), !member.available());
    }
  } else {
    AddJoiningAgents(shape, AvailableInOrder(roster, {}), expected);
    if (!expected.placeholder) expected.AddPlaceholder(WantedTasks(shape));
    for (v1::Role& role : *shape.mutable_roles()) {
      role.set_strategy(v1::Role::PACK);
      role.clear_hosts();
    }
  }
  shape.clear_min_nodes();
  shape.clear_max_nodes();

  const std::vector<std::string>& hosts = expected.missing_hosts;
  const absl::StatusOr<JobPlacement> placement = Place(shape, expected.offers, {});
  const bool slots_known =
      std::none_of(expected.offers.begin(), expected.offers.end(),
                   [](const v1::Offer* offer) { return offer->slots().empty(); });
  Shortfall shortfall;
  // For each role that lacks any, such as "worker:6-7".
  std::vector<std::string> missing;
  if (placement.ok() && slots_known) {
    shortfall.registered = shortfall.wanted = CountPlacedTasks(shape, *placement);
    for (int role = 0; role < shape.roles_size(); ++role) {
      if (shape.roles(role).kind() == v1::Role::SIDECAR) continue;
      std::vector<int> indices;
      for (int index = 0; index < std::ssize((*placement)[role]); ++index) {
        if (expected.missing[(*placement)[role][index].offer]) indices.push_back(index);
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
      job.launched() ? static_cast<int>(expected.offers.size()) : job.shape().max_nodes();
  shortfall.text =
      by_nodes ? absl::StrCat(std::min(roster.available(), nodes), "/", nodes, " hosts registered")
               : absl::StrCat(shortfall.registered, "/", shortfall.wanted, " registered");
  if (!missing.empty()) {
    absl::StrAppend(&shortfall.text, ", missing: ", absl::StrJoin(missing, ","));
    if (!hosts.empty()) absl::StrAppend(&shortfall.text, " (", ListSome(hosts, kHostsNamed), ")");
  } else if (!hosts.empty()) {
    absl::StrAppend(&shortfall.text, ", missing: ", ListSome(hosts, kHostsNamed));
  }
  return shortfall;
}

}  // namespace muster
