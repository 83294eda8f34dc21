#include "service/core/membership/roster.h"

#include <algorithm>
#include <utility>

#include "base/address.h"
#include "base/diagnostics.h"
#include "base/units.h"
#include "service/core/membership/host_summary.h"

namespace muster {
namespace {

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

v1::Event RegisteredEvent(const Member& member) {
  v1::Event event;
  v1::Event::AgentRegistered& agent = *event.mutable_agent_registered();
  *agent.mutable_host() = member.EventHost();
  agent.set_address(member.offer().host());
  agent.set_slots(member.offer().slots_size());
  agent.set_pid(member.record.request().pid());
  agent.set_has_control_stream(member.record.managed());
  return event;
}

}  // namespace

bool Member::remote() const {
  return !IsLoopback(offer().host()) && offer().host() != offer().server_host();
}

v1::Event::Host Member::EventHost() const {
  v1::Event::Host host;
  host.set_name(name());
  host.set_index(number());
  return host;
}

void Roster::Counts::Add(const Member& member, int sign) {
  if (member.record.leaving()) {
    left += sign;
  } else if (member.available()) {
    available += sign;
    available_slots += int64_t{sign} * member.offer().slots_size();
  } else if (!member.gone() && member.unfit()) {
    unfit += sign;
  } else if (!member.gone()) {
    pending += sign;
    const bool expected = member.record.state() == record::Member::EXPECTED;
    if (expected && !member.record.spare()) awaited += sign;
  }
}

absl::Status Roster::Restore(const JobRows& rows) {
  host_list_.reset();
  for (int number = 0;; ++number) {
    const std::string row = absl::StrCat(kMemberRows, number);
    if (!rows.contains(row)) return absl::OkStatus();
    Member& member = members_.emplace_back(context_.timers);
    RETURN_IF_ERROR(ReadRow(rows, row, member.record));
    if (member.number() != number) return DamagedRow(row);
    // The old server may have acknowledged a report, and so renewed the lease, until just now.
    member.last_heard = context_.now();
    counts_.Add(member, +1);
    if (member.record.managed() && member.record.state() == record::Member::PRESENT) {
      SetConnected(member, false);
    }
    if (member.record.request().agent_id().empty()) continue;
    Index(member);
    if (!member.lost()) RestartSilence(member);
  }
}

Member& Roster::AddMember() {
  Member& member = members_.emplace_back(context_.timers);
  member.record.set_number(static_cast<int>(members_.size()) - 1);
  counts_.Add(member, +1);
  return member;
}

template <typename Change>
void Roster::Update(const Member& member, Change change) {
  counts_.Add(member, -1);
  change(members_[member.number()].record);
  counts_.Add(member, +1);
  context_.Save(absl::StrCat(kMemberRows, member.number()), member.record);
}

void Roster::SetConnected(const Member& member, bool connected) {
  counts_.Add(member, -1);
  members_[member.number()].record.set_state(connected ? record::Member::PRESENT
                                                       : record::Member::DISCONNECTED);
  counts_.Add(member, +1);
}

void Roster::Index(const Member& member) {
  by_agent_id_[member.record.request().agent_id()] = member.number();
  for (const std::string& claim : ClaimsOf(member.offer())) {
    claims_[claim].push_back(member.number());
  }
}

void Roster::Expect(const v1::ExpectedHost& host) {
  host_list_.reset();
  Update(AddMember(), [&](record::Member& record) {
    record.set_spare(host.spare());
    v1::Offer& offer = *record.mutable_request()->mutable_offer();
    offer.set_name(host.name());
    offer.set_node_rank(record.number());
    for (int i = 0; i < host.slots(); ++i) offer.add_slots();
  });
}

const std::string& Roster::HostList() const {
  if (!host_list_.has_value()) {
    std::vector<absl::string_view> names;
    names.reserve(members_.size());
    for (const Member& member : members_) names.emplace_back(member.offer().name());
    host_list_ = SummarizeHosts(names);
  }
  return *host_list_;
}

const Member* Roster::Find(const std::string& agent_id) const {
  const auto found = by_agent_id_.find(agent_id);
  return found == by_agent_id_.end() ? nullptr : &members_[found->second];
}

absl::Status Roster::CheckUnclaimed(const v1::Offer& offer) const {
  for (const std::string& claim : ClaimsOf(offer)) {
    const auto found = claims_.find(claim);
    if (found == claims_.end()) continue;
    for (const int number : found->second) {
      // A holder that is out of touch may be dead, and the new agent may be its replacement.
      const Member& holder = members_[number];
      if (!holder.available()) continue;
      return absl::AlreadyExistsError(absl::StrCat(
          "the agent on ", offer.name(), " claims ", claim, " of job ", context_.job.name(),
          ", but the agent on ", holder.name(), " holds it; give each its own, or use a new job"));
    }
  }
  return absl::OkStatus();
}

const Member& Roster::LatestOnHost(int node_rank) const {
  if (!members_[node_rank].record.replaced()) return members_[node_rank];
  // A replacement is added along with that mark, so the search finds one.
  return *std::find_if(members_.rbegin(), members_.rend(), [&](const Member& member) {
    return member.offer().node_rank() == node_rank;
  });
}

absl::StatusOr<const Member*> Roster::Replace(const v1::RegisterRequest& request) {
  const int rank = request.offer().node_rank();
  if (!context_.job.launched() || !request.offer().has_node_rank() ||
      rank >= std::ssize(members_) || members_[rank].offer().node_rank() != rank) {
    return absl::InvalidArgumentError("login: no launcher has named a host of that node rank");
  }
  const Member& old = LatestOnHost(rank);
  if (!old.gone()) {
    return absl::AlreadyExistsError(absl::StrCat("the agent on ", old.name(), " is not lost"));
  }
  // Should the old agent be heard again, it gets no task.
  if (!old.record.leaving()) Leave(old, "a new agent has taken its place");
  Update(old, [](record::Member& record) { record.set_replaced(true); });
  return &old;
}

void Roster::Readmit(const Member& member, const v1::Offer& offer, bool managed) {
  if (managed && !member.record.managed()) {
    Update(member, [](record::Member& record) { record.set_managed(true); });
  }
  const v1::Offer& ports =
      member.record.has_new_ports() ? member.record.new_ports() : member.offer();
  if (offer.slots_size() == ports.slots_size() && !SamePorts(offer, ports)) {
    Update(member, [&](record::Member& record) { *record.mutable_new_ports() = offer; });
  }
}

absl::StatusOr<const Member*> Roster::Admit(const v1::RegisterRequest& request,
                                            const std::string& peer_host, bool managed) {
  if (const Member* known = Find(request.agent_id())) {
    Readmit(*known, request.offer(), managed);
    return known;
  }
  v1::RegisterRequest kept = request;
  kept.clear_shape();
  kept.clear_policy();
  v1::Offer& offer = *kept.mutable_offer();
  if (offer.host().empty()) offer.set_host(peer_host.empty() ? "127.0.0.1" : peer_host);
  if (offer.name().empty()) offer.set_name(offer.host());
  RETURN_IF_ERROR(CheckUnclaimed(offer));
  const Member* replaced = nullptr;
  if (request.login() > 0) {
    ASSIGN_OR_RETURN(replaced, Replace(request));
  }

  const int rank = offer.node_rank();
  const bool expected = offer.has_node_rank() && rank < std::ssize(members_) &&
                        members_[rank].record.state() == record::Member::EXPECTED;
  const Member& member = expected ? members_[rank] : AddMember();
  Update(member, [&](record::Member& record) {
    *record.mutable_request() = std::move(kept);
    record.set_state(record::Member::PRESENT);
    record.set_managed(managed);
    record.set_registered_at(ToSeconds(context_.now()));
    if (replaced == nullptr) return;
    record.set_spare(replaced->record.spare());
    record.set_came_back(true);
    record.set_blame(replaced->record.blame());
    record.set_has_run(replaced->record.has_run());
    record.set_free_restarts(replaced->record.free_restarts());
  });
  host_list_.reset();
  Index(member);
  Heard(member);
  HoldOrders(member);
  context_.Emit(RegisteredEvent(member));
  return &member;
}

void Roster::RenewPorts() {
  for (const Member& member : members_) {
    if (!member.record.has_new_ports()) continue;
    Update(member, [](record::Member& record) {
      v1::Offer& offer = *record.mutable_request()->mutable_offer();
      offer.set_master_port(record.new_ports().master_port());
      for (int i = 0; i < offer.slots_size(); ++i) {
        offer.mutable_slots(i)->set_port(record.new_ports().slots(i).port());
      }
      record.clear_new_ports();
    });
  }
}

bool Roster::Heard(const Member& member) {
  Member& heard = members_[member.number()];
  if (member.remote() && member.record.managed()) NoteRemoteWord();
  if (IsOverdue(member)) heard.back_at = context_.now();
  heard.last_heard = context_.now();
  RestartSilence(heard);
  if (member.record.state() == record::Member::PRESENT) return false;

  v1::Event event;
  *event.mutable_agent_reconnected()->mutable_host() = member.EventHost();
  event.mutable_agent_reconnected()->set_was_lost(member.lost());
  context_.Emit(std::move(event));
  if (member.lost()) {
    Update(member, [](record::Member& record) {
      record.set_state(record::Member::PRESENT);
      record.set_dead(false);
      record.set_came_back(true);
      record.clear_error();
    });
  } else {
    SetConnected(member, true);
  }
  return member.available();
}

void Roster::Disconnected(const Member& member) {
  if (member.record.state() != record::Member::PRESENT) return;
  SetConnected(member, false);
  v1::Event event;
  *event.mutable_agent_disconnected()->mutable_host() = member.EventHost();
  context_.Emit(std::move(event));
}

void Roster::ReportLost(const Member& member, std::string error, bool dead) {
  Lose(member, v1::Event::HostLost::REPORTED_BY_LAUNCHER, std::move(error), dead);
  // Its keepers begin to stop its tasks now, and the wait for them counts from last_heard.
  if (dead) members_[member.number()].last_heard = context_.now();
}

void Roster::Lose(const Member& member, v1::Event::HostLost::Cause cause, std::string error,
                  bool dead) {
  v1::Event event;
  v1::Event::HostLost& lost = *event.mutable_host_lost();
  *lost.mutable_host() = member.EventHost();
  lost.set_cause(cause);
  if (member.record.registered_at() != 0) lost.set_last_heard_at(ToSeconds(member.last_heard));
  if (cause == v1::Event::HostLost::REPORTED_BY_LAUNCHER) {
    lost.set_error(error);
  } else {
    lost.set_timeout_s(absl::ToDoubleSeconds(SilenceTimeout(member)));
  }
  context_.Emit(std::move(event));

  members_[member.number()].heartbeat_timer.Clear();
  Update(member, [&](record::Member& record) {
    record.set_state(record::Member::LOST);
    record.set_error(std::move(error));
    record.set_dead(dead);
  });
}

void Roster::Leave(const Member& member, std::string reason, bool lease_expired) {
  // A managed member still reports while its tasks stop, and can be lost meanwhile.
  if (!member.record.managed()) members_[member.number()].heartbeat_timer.Clear();
  Update(member, [&](record::Member& record) {
    record.set_leaving(true);
    record.set_lease_expired(lease_expired);
    if (lease_expired) record.set_error(reason);
  });
  v1::Event event;
  *event.mutable_agent_left()->mutable_host() = member.EventHost();
  event.mutable_agent_left()->set_reason(std::move(reason));
  context_.Emit(std::move(event));
}

void Roster::RecordExit(const Member& member, v1::Exit exit) {
  Update(member, [&](record::Member& record) {
    *record.mutable_exit() = std::move(exit);
    record.set_exit_attempt(context_.attempt);
  });
}

void Roster::Blame(const Member& member, int attempts) {
  Update(member, [&](record::Member& record) { record.set_blame(record.blame() + attempts); });
}

void Roster::SetHealth(const Member& member, v1::Health health) {
  Update(member, [&](record::Member& record) { *record.mutable_health() = std::move(health); });
}

void Roster::SetCannotStart(const Member& member, std::string why) {
  Update(member, [&](record::Member& record) { record.set_cannot_start(std::move(why)); });
}

void Roster::SetHasRun(const Member& member) {
  Update(member, [](record::Member& record) { record.set_has_run(true); });
}

void Roster::CountFreeRestart(const Member& member) {
  Update(member,
         [](record::Member& record) { record.set_free_restarts(record.free_restarts() + 1); });
}

void Roster::SetInventory(const Member& member, const v1::Inventory& inventory) {
  Update(member, [&](record::Member& record) {
    *record.mutable_request()->mutable_offer()->mutable_inventory() = inventory;
  });
}

void Roster::HoldOrders(const Member& member) {
  members_[member.number()].gate = context_.outbox.gate();
}

void Roster::CheckInvariants() const {
  Counts counts;
  size_t registered = 0;
  for (const Member& member : members_) {
    CHECK_EQ(&members_[member.number()], &member);
    counts.Add(member, +1);
    const std::string& id = member.record.request().agent_id();
    if (id.empty()) {
      CHECK(member.lost() || member.record.state() == record::Member::EXPECTED);
      continue;
    }
    ++registered;
    CHECK_EQ(Find(id), &member);
    if (member.lost()) CHECK(!member.heartbeat_timer.pending());
    if (!member.gone() && member.last_heard + SilenceTimeout(member) != absl::InfiniteFuture()) {
      CHECK(member.heartbeat_timer.pending()) << member.name() << " could never be lost";
    }
  }
  CHECK_EQ(registered, by_agent_id_.size());
  CHECK(counts == counts_);
  CHECK(timed_out_.empty() || context_.step_requested());
}

}  // namespace muster
