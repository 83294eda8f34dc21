#include "service/core/lifecycle/gatherer.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/policy.h"
#include "proto/shape.h"
#include "service/core/lifecycle/restart.h"
#include "service/core/membership/place_members.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

// Where no other host could step in, a fault is only worth a notice, and not a slow restart.
constexpr absl::Duration kBriefHealthWait = absl::Milliseconds(50);

int64_t LeastTasks(const v1::Shape& shape) {
  int64_t tasks = 0;
  for (const v1::Role& role : shape.roles()) {
    if (role.kind() != v1::Role::SIDECAR) tasks += LeastCount(role);
  }
  return tasks;
}

bool AllHostsAvailable(const Attempt& attempt) {
  return std::ranges::all_of(attempt.tasks(), [&](const Task& task) {
    return !task.placed() || attempt.MemberOf(task).available();
  });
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

Gatherer::Gatherer(JobContext& context, Roster& roster, HealthChecks& health, JobPlacement previous,
                   bool accepts_new_hosts, absl::Duration back_off)
    : context_(context),
      roster_(roster),
      health_(health),
      previous_(std::move(previous)),
      accepts_new_hosts_(accepts_new_hosts) {
  ArmDeadline(context.job.policy().register_timeout_s() + absl::ToDoubleSeconds(back_off));
  if (back_off > absl::ZeroDuration()) {
    back_off_timer_.Set(context.now() + back_off, [this] {
      health_.Expire();
      RosterChanged();
    });
  }
  RosterChanged();
}

void Gatherer::ArmDeadline(double timeout_s) {
  deadline_.Set(context_.timers.After(timeout_s), [this, paused = context_.timers.time_paused()] {
    // Nobody could register while the server was paused.
    if (context_.timers.time_paused() > paused) {
      const absl::Duration lost = context_.timers.time_paused() - paused;
      ArmDeadline(
          std::min(absl::ToDoubleSeconds(lost), context_.job.policy().register_timeout_s()));
      return;
    }
    // The deadline is armed a second time only for a last proposal.
    reservation_timed_out_ = proposal_.has_value() || timed_out_;
    timed_out_ = true;
    Reconsider();
  });
}

void Gatherer::Reconsider() {
  reconsider_ = true;
  context_.RequestStep();
}

void Gatherer::RosterChanged() {
  changed_ = true;
  Reconsider();
}

void Gatherer::MemberGone() {
  member_gone_ = true;
  RosterChanged();
}

void Gatherer::Reserved(const Member& member, int64_t proposal, const v1::Inventory* inventory) {
  if (proposal != proposal_number() || unanswered_.erase(member.number()) == 0) return;
  if (inventory != nullptr) {
    refused_ = true;
    roster_.SetInventory(member, *inventory);
    v1::Event event;
    *event.mutable_devices_refused()->mutable_host() = member.EventHost();
    context_.Emit(std::move(event));
  }
  changed_ = true;
  context_.RequestStep();
  if (!unanswered_.empty()) return;
  if (refused_ && proposal_->hosts() > 1) resource_wait_.NoteCollision();
  if (refused_) proposal_.reset();
  Reconsider();
}

Gatherer::Outcome Gatherer::Step(absl::Time last_arrival) {
  if (reservation_timed_out_) return {.failure = GiveUpAtDeadline()};
  Outcome outcome = reconsider_ ? TryToPlace(last_arrival) : Outcome();
  outcome.changed = changed_;
  if (resource_wait_.begun() && !proposal_ && !released_) {
    released_ = outcome.proposed = true;
    proposal_number_ = context_.timers.NumberAfter(proposal_number_);
  }
  if (member_gone_ && !outcome.placement && !outcome.failure) {
    if (!accepts_new_hosts_) {
      outcome.failure = FindHopeless(context_.job, roster_);
    } else if (roster_.all_left()) {
      outcome.failure = JudgeAllLeft(roster_);
    }
  }
  changed_ = reconsider_ = member_gone_ = false;
  return outcome;
}

bool Gatherer::MoreMayCome() const {
  // A job that has yet to start fails at once, while its user is there. Later it waits for a
  // repair.
  const bool may_recover = roster_.unfit() > 0 && !previous_.empty();
  return !timed_out_ && (accepts_new_hosts_ || roster_.pending() > 0 || may_recover);
}

bool Gatherer::WaitForMore(absl::Time last_arrival) {
  const record::Job& job = context_.job;
  const v1::Shape& shape = job.shape();
  if (!MoreMayCome()) return false;
  if (roster_.available() < shape.min_nodes() || roster_.available_slots() < LeastTasks(shape)) {
    return true;
  }
  const bool full = IsFull(shape, roster_.available_slots(), roster_.available());
  const bool launch_complete = job.launched() && roster_.pending() == 0;
  double wait_s = full || launch_complete ? 0 : job.policy().settle_s();
  if (roster_.awaited() > 0 && previous_.empty()) {
    // A job that would merely fill fewer slots has not said that it can do without a host.
    if (!full && !MayChangeSize(shape)) return true;
    wait_s = job.policy().heartbeat_timeout_s();
  }
  return WaitUntil(last_arrival + absl::Seconds(wait_s), settle_timer_);
}

bool Gatherer::WaitForSpare(const JobPlacement& placement, absl::Time last_arrival) {
  const auto is_bad = [](const Member* host) {
    return !host->fault().empty() || host->record.blame() >= kBlameToGiveWay;
  };
  if (timed_out_ || !ExpectsHost(roster_)) return false;
  const absl::Duration timeout = absl::Seconds(context_.job.policy().heartbeat_timeout_s());
  return std::ranges::any_of(HostsOf(placement, roster_), is_bad) &&
         WaitUntil(last_arrival + timeout, spare_timer_);
}

bool Gatherer::WaitUntil(absl::Time time, Timer& timer) {
  if (context_.now() >= time) return false;
  timer.Set(time, [this] { Reconsider(); });
  return true;
}

bool Gatherer::WaitForHealth(const JobPlacement& placement) {
  const record::Job& job = context_.job;
  Members hosts = HostsOf(placement, roster_);
  const bool has_choice =
      MayChangeSize(job.shape()) || roster_.available() + roster_.pending() > std::ssize(hosts);
  const bool matters = has_choice || std::ranges::any_of(hosts, [](const Member* host) {
                         return host->record.request().has_health_command();
                       });
  if (job.policy().dry_run() || (!matters && !HasRestartLeft(job.policy(), 0))) return false;
  // An old fault must not keep a host out.
  for (const Member& member : roster_.members()) {
    if (!member.fault().empty()) hosts.push_back(&member);
  }
  if (health_.Settle(hosts)) return false;
  if (matters) return true;
  if (!brief_wait_until_) brief_wait_until_ = context_.now() + kBriefHealthWait;
  return WaitUntil(*brief_wait_until_, brief_wait_timer_);
}

Gatherer::Outcome Gatherer::TryToPlace(absl::Time last_arrival) {
  const record::Job& job = context_.job;
  const v1::Shape& shape = job.shape();
  settle_timer_.Clear();
  awaits_health_ = false;
  if (proposal_ && AllHostsAvailable(*proposal_)) {
    if (!unanswered_.empty()) return {};
    return {.placement = proposal_->placement()};
  }
  proposal_.reset();
  const bool was_waiting = std::exchange(waits_for_resources_, false);
  if (back_off_timer_.pending() || WaitForMore(last_arrival)) return {};
  roster_.RenewPorts();
  absl::StatusOr<JobPlacement> placement = ChoosePlacement(job, roster_, previous_);
  if (placement.ok()) {
    awaits_health_ = WaitForHealth(*placement);
    if (awaits_health_ || WaitForSpare(*placement, last_arrival)) return {};
    if (resource_wait_.MayTry()) return Propose(*std::move(placement));
    waits_for_resources_ = was_waiting;
    return {};
  }
  const std::string partly_busy = DescribePartlyBusyHosts(roster_);
  misfit_ = partly_busy.empty() ? placement.status() : absl::ResourceExhaustedError(partly_busy);
  // Over hours of waiting, nvidia-smi may well fail once, and all GPUs are then unusable.
  if (WaitsForFree(job.policy()) &&
      FitsOnceFree(job, roster_, /*faults_may_pass=*/resource_wait_.begun())) {
    return WaitForResources();
  }
  const bool all_here = shape.max_nodes() > 0 && roster_.available() >= shape.max_nodes() &&
                        roster_.pending() == 0 && previous_.empty();
  if (MoreMayCome() && !all_here) return {};
  return {.failure = timed_out_ ? GiveUpAtDeadline() : GiveUpOnMisfit()};
}

Gatherer::Outcome Gatherer::WaitForResources() {
  const v1::Policy& policy = context_.job.policy();
  if (resource_wait_.expired()) {
    return {.failure = GaveUp(
                v1::Verdict::CANNOT_PLACE,
                absl::StrCat("gave up after ", HumanDuration(absl::Seconds(policy.wait_free_s())),
                             " (--wait-free): ", misfit_.message()))};
  }
  // The wait does not count as time for registering.
  if (!resource_wait_.begun()) ArmDeadline(policy.wait_free_s() + policy.register_timeout_s());
  resource_wait_.Continue();
  waits_for_resources_ = changed_ = true;
  return {};
}

Gatherer::Outcome Gatherer::Propose(JobPlacement placement) {
  unanswered_.clear();
  for (const auto& assignments : placement) {
    for (const SlotAssignment& task : assignments) {
      if (task.offer < 0 || context_.job.policy().dry_run()) continue;
      const Member& member = roster_.members()[task.offer];
      const bool locks =
          !task.devices.empty() || !task.cpus.empty() || member.offer().inventory().all_or_none();
      if (locks && member.record.managed()) unanswered_.insert(task.offer);
    }
  }
  if (unanswered_.empty()) return {.placement = std::move(placement)};
  // After the time for registering, those who are here get one heartbeat time-out to answer.
  if (timed_out_ && !deadline_.pending()) ArmDeadline(context_.job.policy().heartbeat_timeout_s());
  proposal_.emplace(context_.job, roster_, std::move(placement));
  proposal_number_ = context_.timers.NumberAfter(proposal_number_);
  refused_ = released_ = false;
  changed_ = true;
  v1::Event event;
  event.mutable_devices_requested()->set_agents(static_cast<int>(unanswered_.size()));
  context_.Emit(std::move(event));
  return {.proposed = true};
}

Shortfall Gatherer::Waiting() const {
  Shortfall shortfall = FindShortfall(context_.job, roster_);
  shortfall.only_resources = waits_for_resources_;
  const bool complete = shortfall.registered == shortfall.wanted;
  if (waits_for_resources_) {
    shortfall.text = std::string(misfit_.message());
  } else if (complete && back_off_timer_.pending()) {
    shortfall.text = absl::StrCat("backing off before attempt ", context_.attempt);
  } else if (complete && awaits_health_) {
    absl::StrAppend(&shortfall.text, "; the hosts are checking their health");
  } else if (complete && !misfit_.ok() && !(proposal_ && resource_wait_.begun())) {
    absl::StrAppend(&shortfall.text, ", but ", misfit_.message());
  }
  if (!complete && roster_.unfit() > 0) {
    const auto unfit = std::ranges::find_if(
        roster_.members(), [](const Member& member) { return member.unfit() && !member.gone(); });
    absl::StrAppend(&shortfall.text, "; ", DescribeFault(*unfit));
  }
  return shortfall;
}

std::string Gatherer::Obstacle() const {
  if (proposal_) {
    constexpr size_t kNamed = 8;
    std::vector<std::string> names;
    for (const int number : unanswered_) {
      if (names.size() == kNamed) break;
      names.push_back(roster_.members()[number].name());
    }
    return "devices are not reserved yet on " + ListSome(names, kNamed, unanswered_.size());
  }
  if (!settle_timer_.pending()) return "";
  if (roster_.awaited() > 0 && previous_.empty()) {
    return absl::StrCat("it starts without the missing hosts once none has come for ",
                        HumanDuration(absl::Seconds(context_.job.policy().heartbeat_timeout_s())));
  }
  return absl::StrCat("it starts below its full size once no host has come for ",
                      HumanDuration(absl::Seconds(context_.job.policy().settle_s())));
}

v1::Verdict Gatherer::GiveUpAtDeadline() const {
  const v1::Policy& policy = context_.job.policy();
  const bool extended = resource_wait_.begun();
  const absl::Duration waited =
      absl::Seconds(policy.register_timeout_s() + (extended ? policy.wait_free_s() : 0));
  const char* options = extended ? "--wait-free and --register-timeout" : "--register-timeout";
  v1::Verdict verdict = GaveUp(
      v1::Verdict::REGISTER_TIMEOUT,
      absl::StrCat("gave up after ", HumanDuration(waited), " (", options, "): ", Waiting().text));
  if (proposal_) verdict.add_notes(Obstacle());
  return verdict;
}

v1::Verdict Gatherer::GiveUpOnMisfit() const {
  const std::optional<v1::Verdict> lost =
      context_.job.launched() ? BlameLostHosts(roster_) : std::nullopt;
  if (lost) return *lost;
  v1::Verdict verdict = GaveUp(v1::Verdict::CANNOT_PLACE, std::string(misfit_.message()));
  if (FitsOnceFree(context_.job, roster_) && !context_.job.policy().dry_run()) {
    verdict.add_notes("it would fit on idle hosts; add --wait-free 1h to wait for them");
  }
  return verdict;
}

void Gatherer::CheckInvariants() const {
  if (proposal_) proposal_->CheckInvariants();
  if (context_.step_requested()) return;
  CHECK(!reconsider_ && (deadline_.pending() || health_.awaiting()))
      << "the job could gather for ever";
  if (proposal_) CHECK(!unanswered_.empty() && AllHostsAvailable(*proposal_));
}

}  // namespace muster
