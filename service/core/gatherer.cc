#include "service/core/gatherer.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "proto/shape.h"
#include "service/core/seating.h"
#include "service/core/verdict.h"

namespace muster {
namespace {

int64_t LeastTasks(const v1::Shape& shape) {
  int64_t tasks = 0;
  for (const v1::Role& role : shape.roles()) {
    if (role.kind() != v1::Role::SIDECAR) tasks += LeastCount(role);
  }
  return tasks;
}

// Null if no host of the launcher's is lost.
std::optional<v1::Verdict> BlameLostHosts(const Roster& roster) {
  std::vector<const Member*> lost;
  for (const Member& member : roster.members()) {
    if (member.record.state() == record::Member::LOST || member.record.leaving()) {
      lost.push_back(&member);
    }
  }
  if (lost.empty()) return std::nullopt;
  const auto describe = [](const Member& member) {
    if (member.record.leaving()) return absl::StrCat("the agent on ", member.name(), " has left");
    return absl::StrCat(member.record.registered_at() == 0 ? "cannot start on " : "lost host ",
                        member.name(), ": ", member.record.error());
  };
  v1::Verdict verdict = GaveUp(
      lost[0]->record.registered_at() == 0 ? v1::Verdict::LAUNCH_FAILED : v1::Verdict::HOST_LOST,
      describe(*lost[0]));
  constexpr size_t kNamed = 8;
  for (size_t i = 1; i < std::min(lost.size(), kNamed); ++i) verdict.add_notes(describe(*lost[i]));
  if (lost.size() > kNamed) verdict.add_notes(absl::StrCat("and ", lost.size() - kNamed, " more"));
  return verdict;
}

}  // namespace

bool IsFull(const v1::Shape& shape, int64_t tasks, int nodes) {
  if (shape.max_nodes() > 0) return nodes >= shape.max_nodes();
  for (const v1::Role& role : shape.roles()) {
    if (role.kind() == v1::Role::SIDECAR) continue;
    if (role.count() == 0) return false;
    tasks -= role.count();
  }
  return tasks >= 0;
}

std::optional<v1::Verdict> FindHopeless(const record::Job& job, const Roster& roster) {
  int hosts = 0;
  bool slots_known = true;
  for (const Member& member : roster.members()) {
    if (member.record.state() == record::Member::LOST || member.record.leaving()) continue;
    ++hosts;
    slots_known &=
        member.record.state() != record::Member::EXPECTED || !member.offer().slots().empty();
  }
  const bool hope = slots_known ? HopedSeating(job, roster).ok() : hosts >= job.shape().min_nodes();
  return hope ? std::nullopt : BlameLostHosts(roster);
}

Gatherer::Gatherer(Context& context, const record::Job& job, Roster& roster, Seating previous,
                   bool replaceable, absl::Time last_arrival, Callbacks callbacks)
    : context_(context),
      job_(job),
      roster_(roster),
      previous_(std::move(previous)),
      replaceable_(replaceable),
      last_arrival_(last_arrival),
      callbacks_(std::move(callbacks)),
      consider_(context.timers),
      settle_(context.timers),
      deadline_(context.timers) {
  deadline_.Set(context.timers.After(job.policy().register_timeout_s()), [this] {
    timed_out_ = true;
    if (proposal_) return GiveUp(absl::UnavailableError("the devices could not be reserved"));
    Consider();
  });
  RosterChanged(last_arrival);
}

void Gatherer::RosterChanged(absl::Time arrival) {
  last_arrival_ = arrival;
  consider_.Soon([this] { Consider(); });
}

bool Gatherer::MoreMayCome() const {
  return !timed_out_ && (replaceable_ || roster_.pending() > 0);
}

void Gatherer::Consider() {
  const v1::Shape& shape = job_.shape();
  if (proposal_) {
    const auto& tasks = proposal_->tasks();
    if (std::all_of(tasks.begin(), tasks.end(), [&](const Task& task) {
          return !task.placed() || proposal_->MemberOf(task).available();
        })) {
      return;
    }
    proposal_.reset();
  }
  if (MoreMayCome()) {
    if (roster_.awaited() > 0 || roster_.available() < shape.min_nodes() ||
        roster_.available_slots() < LeastTasks(shape)) {
      return;
    }
    const absl::Time settled = last_arrival_ + absl::Seconds(job_.policy().settle_s());
    const bool launch_complete = job_.launched() && roster_.pending() == 0;
    if (!IsFull(shape, roster_.available_slots(), roster_.available()) && !launch_complete &&
        context_.now() < settled) {
      return settle_.Set(settled, [this] { Consider(); });
    }
  }
  roster_.RenewPorts();
  absl::StatusOr<Seating> seating = ChooseSeating(job_, roster_, previous_);
  if (seating.ok()) return Propose(*std::move(seating));
  misfit_ = seating.status();
  const bool all_here = shape.max_nodes() > 0 && roster_.available() >= shape.max_nodes() &&
                        roster_.pending() == 0 && previous_.empty();
  if (!MoreMayCome() || all_here) GiveUp(misfit_);
}

void Gatherer::Propose(Seating seating) {
  unanswered_.clear();
  for (const auto& seats : seating) {
    for (const Seat& seat : seats) {
      if (seat.devices.empty() || job_.policy().dry_run()) continue;
      if (roster_.members()[seat.offer].record.managed()) unanswered_.insert(seat.offer);
    }
  }
  if (unanswered_.empty()) return std::function(callbacks_.seated)(std::move(seating));
  if (timed_out_ && !deadline_.pending()) {
    // The last chance: those who are here get one heartbeat time-out to answer.
    deadline_.Set(context_.timers.After(job_.policy().heartbeat_timeout_s()),
                  [this] { GiveUp(absl::UnavailableError("the devices could not be reserved")); });
  }
  proposal_.emplace(job_, roster_, std::move(seating));
  // From the clock, so that a restarted server does not use a number again.
  proposal_number_ = std::max(proposal_number_ + 1, absl::ToUnixMicros(context_.now()));
  refused_ = false;
  callbacks_.proposed();
}

void Gatherer::Reserved(Member& member, int64_t proposal, const v1::Inventory* inventory) {
  if (proposal != proposal_number() || unanswered_.erase(member.number()) == 0) return;
  if (inventory != nullptr) {
    refused_ = true;
    *member.record.mutable_request()->mutable_offer()->mutable_inventory() = *inventory;
    roster_.Save(member);
  }
  if (!unanswered_.empty()) return;
  if (!refused_) return std::function(callbacks_.seated)(proposal_->seating());
  proposal_.reset();
  RosterChanged(last_arrival_);
}

Shortfall Gatherer::Waiting() const {
  Shortfall shortfall = FindShortfall(job_, roster_);
  if (!misfit_.ok() && shortfall.registered == shortfall.wanted) {
    absl::StrAppend(&shortfall.text, ", but ", misfit_.message());
  }
  return shortfall;
}

void Gatherer::GiveUp(const absl::Status& why) {
  std::optional<v1::Verdict> verdict;
  if (timed_out_) {
    const absl::Duration waited = absl::Seconds(job_.policy().register_timeout_s());
    verdict = GaveUp(v1::Verdict::REGISTER_TIMEOUT,
                     absl::StrCat("gave up after ", HumanDuration(waited),
                                  " (--register-timeout): ", Waiting().text));
    if (proposal_) verdict->add_notes(std::string(why.message()));
  } else if (job_.launched()) {
    verdict = BlameLostHosts(roster_);
  }
  std::function(callbacks_.failed)(
      verdict.value_or(GaveUp(v1::Verdict::CANNOT_PLACE, std::string(why.message()))));
}

}  // namespace muster
