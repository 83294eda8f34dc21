#include "service/core/seating.h"

#include <algorithm>
#include <limits>
#include <tuple>

namespace muster {
namespace {

// One failure can be the program's; the second on one host makes it a suspect.
constexpr int kBlameToGiveWay = 2;

using Members = std::vector<const Member*>;

// The user's order, with spares last. Of two members with one node rank, the one
// that has no tasks counts as a spare.
template <typename Predicate>
Members InOrder(const Roster& roster, const Seating& previous, Predicate wanted) {
  std::vector<bool> seated(roster.members().size());
  for (const auto& seats : previous) {
    for (const Seat& seat : seats) {
      if (seat.offer >= 0) seated[seat.offer] = true;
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
  std::stable_sort(members.begin(), members.end(), [&](const Member* a, const Member* b) {
    return std::tuple(a->record.spare(), !seated[a->number()] && a->record.spare(), rank(a),
                      !seated[a->number()]) < std::tuple(b->record.spare(),
                                                         !seated[b->number()] && b->record.spare(),
                                                         rank(b), !seated[b->number()]);
  });
  Members first;
  Members twins;
  for (const Member* member : members) {
    const bool twin =
        !first.empty() && member->offer().has_node_rank() && rank(first.back()) == rank(member);
    (twin ? twins : first).push_back(member);
  }
  first.insert(first.end(), twins.begin(), twins.end());
  return first;
}

absl::StatusOr<Seating> PlaceOn(const v1::Shape& shape, const Roster& roster,
                                const Members& members, Seating previous) {
  std::vector<const v1::Offer*> offers;
  std::vector<int> offer_of_member(roster.members().size(), -1);
  for (const Member* member : members) {
    offer_of_member[member->number()] = static_cast<int>(offers.size());
    offers.push_back(&member->offer());
  }
  for (auto& seats : previous) {
    for (Seat& seat : seats) seat.offer = seat.offer < 0 ? -1 : offer_of_member[seat.offer];
  }
  ASSIGN_OR_RETURN(Seating seating, Place(shape, offers, previous));
  for (auto& seats : seating) {
    for (Seat& seat : seats) seat.offer = seat.offer < 0 ? -1 : members[seat.offer]->number();
  }
  return seating;
}

// Tries first with only as many spares as there are hosts to stand in for.
absl::StatusOr<Seating> PlaceSparingly(const record::Job& job, const Roster& roster,
                                       const Members& members, const Seating& previous) {
  const auto is_spare = [](const Member* member) { return member->record.spare(); };
  if (std::any_of(members.begin(), members.end(), is_spare)) {
    int64_t vacancies = std::count_if(roster.members().begin(), roster.members().end(),
                                      [](const Member& member) { return !member.record.spare(); }) -
                        std::count_if(members.begin(), members.end(), std::not_fn(is_spare));
    Members fewer;
    for (const Member* member : members) {
      if (!is_spare(member) || vacancies-- > 0) fewer.push_back(member);
    }
    absl::StatusOr<Seating> seating = PlaceOn(job.shape(), roster, fewer, previous);
    if (seating.ok()) return seating;
  }
  return PlaceOn(job.shape(), roster, members, previous);
}

}  // namespace

v1::Shape WithoutResources(v1::Shape shape) {
  for (v1::Role& role : *shape.mutable_roles()) role.clear_resources();
  return shape;
}

std::vector<const Member*> AvailableInOrder(const Roster& roster, const Seating& previous) {
  return InOrder(roster, previous, std::mem_fn(&Member::available));
}

int SeatedTasks(const v1::Shape& shape, const Seating& seating) {
  int tasks = 0;
  for (size_t role = 0; role < seating.size(); ++role) {
    if (shape.roles(static_cast<int>(role)).kind() == v1::Role::SIDECAR) continue;
    tasks += static_cast<int>(seating[role].size());
  }
  return tasks;
}

absl::StatusOr<Seating> ChooseSeating(const record::Job& job, const Roster& roster,
                                      const Seating& previous) {
  Members members = AvailableInOrder(roster, previous);
  absl::StatusOr<Seating> seating = PlaceSparingly(job, roster, members, previous);
  const auto suspect = [](const Member* member) {
    return member->record.blame() >= kBlameToGiveWay;
  };
  if (!seating.ok() || std::erase_if(members, suspect) == 0) return seating;
  absl::StatusOr<Seating> without = PlaceSparingly(job, roster, members, previous);
  const bool as_large =
      without.ok() && SeatedTasks(job.shape(), *without) >= SeatedTasks(job.shape(), *seating);
  return as_large ? without : seating;
}

absl::StatusOr<Seating> HopedSeating(const record::Job& job, const Roster& roster) {
  const Members members = InOrder(roster, {}, [](const Member& member) {
    return member.record.state() != record::Member::LOST && !member.record.leaving();
  });
  record::Job modest = job;
  *modest.mutable_shape() = WithoutResources(job.shape());
  return PlaceSparingly(modest, roster, members, {});
}

record::Seating ToRecord(const Seating& seating) {
  record::Seating stored;
  for (const auto& seats : seating) {
    record::Seating::Role& role = *stored.add_roles();
    for (const Seat& seat : seats) {
      record::Seating::Seat& out = *role.add_seats();
      out.set_member(seat.offer);
      out.set_slot(seat.slot);
      out.set_device_type(seat.device_type);
      out.mutable_devices()->Add(seat.devices.begin(), seat.devices.end());
      out.mutable_cpus()->Add(seat.cpus.begin(), seat.cpus.end());
    }
  }
  return stored;
}

absl::StatusOr<Seating> FromRecord(const record::Seating& stored, const record::Job& job,
                                   const Roster& roster) {
  const auto exists = [&](int member, int slot) {
    return static_cast<size_t>(member) < roster.members().size() && slot >= 0 &&
           slot < roster.members()[member].offer().slots_size();
  };
  if (stored.roles_size() != job.shape().roles_size()) return DamagedRow(kSeatingRow);
  Seating seating(stored.roles_size());
  for (int role = 0; role < stored.roles_size(); ++role) {
    const bool sidecar = job.shape().roles(role).kind() == v1::Role::SIDECAR;
    for (const record::Seating::Seat& seat : stored.roles(role).seats()) {
      if (!exists(seat.member(), seat.slot()) && !(sidecar && seat.member() == -1)) {
        return DamagedRow(kSeatingRow);
      }
      seating[role].push_back({.offer = seat.member(),
                               .slot = seat.slot(),
                               .device_type = seat.device_type(),
                               .devices = {seat.devices().begin(), seat.devices().end()},
                               .cpus = {seat.cpus().begin(), seat.cpus().end()}});
    }
  }
  for (const record::Seating::LateSeat& late : stored.late()) {
    if (!exists(late.member(), late.slot())) return DamagedRow(kSeatingRow);
  }
  return seating;
}

}  // namespace muster
