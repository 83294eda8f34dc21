#include "service/core/roster.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr absl::Duration kDefaultWindow = absl::Minutes(5);
constexpr absl::Duration kSlowestHeartbeat = absl::Seconds(5);
constexpr absl::Duration kUsualLateness = absl::Milliseconds(50);
constexpr int kHeartbeatsPerTimeout = 6;

std::vector<std::string> ClaimsOf(const v1::Offer& offer) {
  std::vector<std::string> claims;
  for (const v1::Slot& slot : offer.slots()) {
    if (slot.has_index()) claims.push_back(absl::StrCat(slot.role(), ":", slot.index()));
  }
  if (offer.has_node_rank()) claims.push_back(absl::StrCat("node rank ", offer.node_rank()));
  return claims;
}

bool SamePorts(const v1::Offer& a, const v1::Offer& b) {
  return a.master_port() == b.master_port() &&
         std::equal(a.slots().begin(), a.slots().end(), b.slots().begin(),
                    [](const v1::Slot& x, const v1::Slot& y) { return x.port() == y.port(); });
}

}  // namespace

Roster::Roster(Context& context, const record::Job& job, std::function<void(Member&)> on_silent)
    : context_(context), job_(job), on_silent_(std::move(on_silent)) {}

absl::Status Roster::Restore(const JobRows& rows) {
  for (int number = 0;; ++number) {
    const std::string row = absl::StrCat(kMemberRows, number);
    if (!rows.contains(row)) return absl::OkStatus();
    Member& member = members_.emplace_back(context_.timers);
    RETURN_IF_ERROR(ReadRow(rows, row, member.record));
    if (member.number() != number) return DamagedRow(row);
    // Any report before now may have been acknowledged, and renewed its window.
    member.last_heard = context_.now();
    if (member.record.managed() && member.record.state() == record::Member::PRESENT) {
      member.record.set_state(record::Member::DISCONNECTED);
    }
    Count(member, +1);
    if (member.record.request().agent_id().empty()) continue;
    Index(member);
    if (member.record.state() != record::Member::LOST) {
      AwaitWord(member, member.last_heard + Patience(member));
    }
  }
}

template <typename Change>
void Roster::Update(Member& member, Change change) {
  Count(member, -1);
  change(member.record);
  Count(member, +1);
}

void Roster::Count(const Member& member, int sign) {
  const record::Member& record = member.record;
  if (record.leaving()) {
    left_ += sign;
  } else if (record.state() == record::Member::PRESENT) {
    available_ += sign;
    available_slots_ += int64_t{sign} * member.offer().slots_size();
  } else if (record.state() != record::Member::LOST) {
    pending_ += sign;
    if (record.state() == record::Member::EXPECTED && !record.spare()) awaited_ += sign;
  }
}

void Roster::Index(const Member& member) {
  by_agent_id_[member.record.request().agent_id()] = member.number();
  for (const std::string& claim : ClaimsOf(member.offer())) {
    claims_[claim].push_back(member.number());
  }
}

void Roster::Save(Member& member) {
  if (!context_.outbox.durable()) return;
  context_.outbox.Put(RowKey(job_.id(), absl::StrCat(kMemberRows, member.number())), member.record);
}

void Roster::Expect(const v1::ExpectedHost& host) {
  Member& member = members_.emplace_back(context_.timers);
  member.record.set_number(static_cast<int>(members_.size()) - 1);
  member.record.set_spare(host.spare());
  v1::Offer& offer = *member.record.mutable_request()->mutable_offer();
  offer.set_name(host.name());
  offer.set_node_rank(member.number());
  for (int i = 0; i < host.slots(); ++i) offer.add_slots();
  Count(member, +1);
  Save(member);
}

Member* Roster::Find(const std::string& agent_id) {
  const auto found = by_agent_id_.find(agent_id);
  return found == by_agent_id_.end() ? nullptr : &members_[found->second];
}

absl::Status Roster::CheckUnclaimed(const v1::Offer& offer) const {
  for (const std::string& claim : ClaimsOf(offer)) {
    const auto found = claims_.find(claim);
    if (found == claims_.end()) continue;
    // A holder that is out of touch may be dead, and this its replacement.
    for (const int number : found->second) {
      const Member& holder = members_[number];
      if (!holder.available()) continue;
      return absl::AlreadyExistsError(absl::StrCat(
          "the agent on ", offer.name(), " claims ", claim, " of job ", job_.name(),
          ", but the agent on ", holder.name(), " holds it; give each its own, or use a new job"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Member*> Roster::Admit(const v1::RegisterRequest& request,
                                      const std::string& peer_host, bool managed) {
  if (Member* known = Find(request.agent_id())) {
    if (managed && !known->record.managed()) {
      known->record.set_managed(true);
      Save(*known);
    }
    const v1::Offer& ports =
        known->record.has_new_ports() ? known->record.new_ports() : known->offer();
    if (request.offer().slots_size() == ports.slots_size() && !SamePorts(request.offer(), ports)) {
      *known->record.mutable_new_ports() = request.offer();
      Save(*known);
    }
    return known;
  }
  v1::RegisterRequest kept = request;
  kept.clear_shape();
  kept.clear_policy();
  v1::Offer& offer = *kept.mutable_offer();
  if (offer.host().empty()) offer.set_host(peer_host.empty() ? "127.0.0.1" : peer_host);
  if (offer.name().empty()) offer.set_name(offer.host());
  RETURN_IF_ERROR(CheckUnclaimed(offer));

  const int rank = offer.node_rank();
  const bool expected = offer.has_node_rank() && rank < static_cast<int>(members_.size()) &&
                        members_[rank].record.state() == record::Member::EXPECTED;
  Member& member = expected ? members_[rank] : members_.emplace_back(context_.timers);
  if (expected) {
    Count(member, -1);
  } else {
    member.record.set_number(static_cast<int>(members_.size()) - 1);
  }
  *member.record.mutable_request() = std::move(kept);
  member.record.set_state(record::Member::DISCONNECTED);
  member.record.set_managed(managed);
  member.record.set_registered_at(ToSeconds(context_.now()));
  Count(member, +1);
  Index(member);
  // Nothing tells a restarted server that an unmanaged agent is there.
  if (!managed) Heard(member);
  Save(member);
  member.stored = context_.outbox.gate();
  return &member;
}

void Roster::RenewPorts() {
  for (Member& member : members_) {
    if (!member.record.has_new_ports()) continue;
    const v1::Offer& ports = member.record.new_ports();
    v1::Offer& offer = *member.record.mutable_request()->mutable_offer();
    offer.set_master_port(ports.master_port());
    for (int i = 0; i < offer.slots_size(); ++i) {
      offer.mutable_slots(i)->set_port(ports.slots(i).port());
    }
    member.record.clear_new_ports();
    Save(member);
  }
}

bool Roster::Heard(Member& member) {
  member.last_heard = context_.now();
  if (!member.silence.pending()) AwaitWord(member, member.last_heard + Patience(member));
  if (member.record.state() == record::Member::PRESENT) return false;
  const bool was_lost = member.record.state() == record::Member::LOST;
  Update(member, [](record::Member& record) {
    record.set_state(record::Member::PRESENT);
    record.set_dead(false);
    record.clear_error();
  });
  if (was_lost) Save(member);
  return member.available();
}

void Roster::Disconnected(Member& member) {
  if (member.record.state() != record::Member::PRESENT) return;
  Update(member, [](record::Member& record) { record.set_state(record::Member::DISCONNECTED); });
}

void Roster::Lose(Member& member, std::string error, bool dead) {
  member.silence.Clear();
  if (dead) member.last_heard = context_.now();
  Update(member, [&](record::Member& record) {
    record.set_state(record::Member::LOST);
    record.set_error(std::move(error));
    record.set_dead(dead);
  });
  Save(member);
}

void Roster::Leave(Member& member) {
  Update(member, [](record::Member& record) { record.set_leaving(true); });
  Save(member);
}

absl::Duration Roster::Window(const Member& member) const {
  const double asked = member.record.request().window_s();
  const absl::Duration window = asked > 0 ? absl::Seconds(asked) : kDefaultWindow;
  if (context_.outbox.durable()) return window;
  return std::min(window, absl::Seconds(job_.policy().heartbeat_timeout_s()));
}

absl::Duration Roster::Heartbeat(const Member& member) const {
  return std::min(kSlowestHeartbeat,
                  std::min(Window(member), Patience(member)) / kHeartbeatsPerTimeout);
}

absl::Duration Roster::Patience(const Member& member) const {
  if (member.record.managed()) return absl::Seconds(job_.policy().heartbeat_timeout_s());
  const double lease = member.record.request().lease_s();
  return lease > 0 ? absl::Seconds(lease) : absl::InfiniteDuration();
}

void Roster::AwaitWord(Member& member, absl::Time deadline) {
  member.silence.Set(deadline, [this, &member, deadline] {
    const absl::Time due = member.last_heard + Patience(member);
    if (due > context_.now()) return AwaitWord(member, due);
    // A timer this late means that the server itself was away, and could not hear.
    if (context_.now() - deadline > std::max(Heartbeat(member), kUsualLateness)) {
      return AwaitWord(member, context_.now() + 2 * Heartbeat(member));
    }
    Lose(member, "no word from its agent for " + HumanDuration(Patience(member)), false);
    on_silent_(member);
  });
}

}  // namespace muster
