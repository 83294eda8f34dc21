#include "service/core/lifecycle/lifecycle.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "base/diagnostics.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/shape.h"
#include "service/core/lifecycle/host_notices.h"
#include "service/core/membership/place_members.h"
#include "service/core/verdict/verdict.h"

namespace muster {
namespace {

// Devices are reserved only while gathering, so a sidecar that needs one cannot come late.
bool CanTakeLate(const Member& member, const v1::Slot& slot, const v1::Role& role, int index) {
  return (slot.role().empty() || slot.role() == role.name()) &&
         (!slot.has_index() || slot.index() == index) && role.resources().devices() == 0 &&
         (role.hosts().empty() || absl::c_linear_search(role.hosts(), member.name()));
}

// Several agents may run on one host.
int CountDistinctNames(const Members& members) {
  absl::flat_hash_set<absl::string_view> names;
  for (const Member* member : members) names.insert(member->name());
  return static_cast<int>(names.size());
}

}  // namespace

void Lifecycle::Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts) {
  progress_.BeginFirstAttempt();
  for (const v1::ExpectedHost& host : hosts) roster_.Expect(host);
  Gather({});
  // A dry run needs no agents if the launcher has said all that they would.
  const bool slots_known =
      !hosts.empty() && absl::c_all_of(hosts, [](const auto& host) { return host.slots() > 0; });
  const record::Job& job = context_.job;
  if (!job.policy().dry_run() || !slots_known || WantsResources(job.shape())) return;
  absl::StatusOr<JobPlacement> placement = BestCasePlacement(job, roster_);
  if (placement.ok()) {
    Run(*std::move(placement));
  } else {
    End(GaveUp(v1::Verdict::CANNOT_PLACE, std::string(placement.status().message())));
  }
}

absl::Status Lifecycle::Restore(const JobRows& rows) {
  const bool gathering = progress_->phase() == v1::JobStatus::GATHERING;
  JobPlacement placement;
  if (!gathering || rows.contains(kPlacementRow)) {
    ASSIGN_OR_RETURN(placement, placement_store_.Restore(rows, roster_));
  }
  if (gathering) {
    Gather(std::move(placement));
    MemberGone();
    return absl::OkStatus();
  }
  runner_ =
      std::make_unique<AttemptRunner>(context_, roster_, progress_, health_, std::move(placement));
  for (const record::Placement::LateAssignment& late : placement_store_.late()) {
    runner_->AssignLate(late.task(), roster_.members()[late.member()], late.slot());
  }
  for (const Member& member : roster_.members()) {
    if (member.record.has_exit() && member.record.exit_attempt() == progress_->attempt()) {
      runner_->ApplyRecordedExit(member);
    }
  }
  for (const Member& member : roster_.members()) {
    if (member.lost()) runner_->MemberLost(member);
  }
  health_.SetAttempt(attempt());
  return absl::OkStatus();
}

void Lifecycle::Gather(JobPlacement previous) {
  // A server whose clock was set back while it was down waits no longer than it meant to.
  const absl::Time since = std::max(context_.now(), FromSeconds(progress_->attempt_at()));
  const absl::Duration back_off =
      std::max(FromSeconds(progress_->restart_at()) - since, absl::ZeroDuration());
  health_.SetAttempt(nullptr);
  gatherer_ = std::make_unique<Gatherer>(context_, roster_, health_, std::move(previous),
                                         AcceptsNewHosts(context_, roster_, progress_->attempt()),
                                         back_off);
}

StepOutcome Lifecycle::Step() {
  if (health_.TakeChanged()) OnHealthChanged();
  StepOutcome outcome;
  if (!verdict_ && runner_) {
    outcome = runner_->Step();
  } else if (!verdict_) {
    Gatherer::Outcome gathered = gatherer_->Step(last_arrival_);
    if (gathered.placement) Run(*std::move(gathered.placement));
    if (gathered.failure) End(*std::move(gathered.failure));
    outcome.gathering_changed = gathered.changed;
    outcome.placed = runner_ && !verdict_;
    outcome.all_wants_changed = gathered.proposed || outcome.placed;
  }
  for (const Member* member : health_.TakeAsked()) outcome.wants_changed.push_back(member);
  if (verdict_) outcome.verdict = verdict_;
  if (outcome.verdict) outcome.verdict->set_attempt(progress_->attempt());
  return outcome;
}

void Lifecycle::Run(JobPlacement placement) {
  v1::Event event;
  event.mutable_placed()->set_tasks(CountPlacedTasks(context_.job.shape(), placement));
  const Members hosts = HostsOf(placement, roster_);
  event.mutable_placed()->set_hosts(CountDistinctNames(hosts));
  context_.Emit(std::move(event));

  placement_store_.Set(placement);
  progress_.SetPlaced(std::ranges::any_of(
      hosts, [](const Member* host) { return host->record.request().has_init(); }));
  const std::unique_ptr<Gatherer> finished = std::move(gatherer_);
  runner_ =
      std::make_unique<AttemptRunner>(context_, roster_, progress_, health_, std::move(placement));
  if (context_.job.policy().dry_run()) {
    End(Succeeded("dry run: nothing was started"));
    return;
  }
  for (std::string& notice : DescribeHostChanges(roster_, finished->previous(), *attempt())) {
    progress_.Notify(std::move(notice));
  }
  // A host is not checked while it has tasks, so nothing would tell when its fault is over.
  for (const Member& member : roster_.members()) {
    if (!member.fault().empty() && !attempt()->TasksOn(member).empty()) {
      roster_.SetHealth(member, {});
    }
  }
  health_.SetAttempt(attempt());
}

void Lifecycle::Restart(v1::Verdict verdict) {
  const RestartDecision& decision = runner_->restart();
  const bool grows = verdict.cause() == v1::Verdict::RESIZED;
  const bool spends_restart = !grows && decision.gives_way == nullptr;
  const bool lost_host = verdict.cause() == v1::Verdict::HOST_LOST;
  // Suspects do not count against their hosts. A lost or sick host is replaced anyway.
  if (decision.gives_way != nullptr) {
    roster_.CountFreeRestart(*decision.gives_way);
  } else if (!lost_host && !verdict.culprits().empty()) {
    roster_.Blame(roster_.members()[verdict.culprits(0).host_index()]);
  }
  // The wait for a lost host's tasks has made all answers old.
  if (lost_host) health_.Expire();

  std::string what_follows = decision.reason;
  if (spends_restart) {
    const absl::Duration delay = progress_.RestartDelay();
    what_follows = absl::StrCat("restart ", progress_->restarts() + 1, " of ",
                                context_.job.policy().max_restarts(),
                                delay > absl::ZeroDuration() ? " in " + HumanDuration(delay) : "");
  }
  progress_.Notify(grows ? verdict.summary()
                         : absl::StrCat("attempt ", progress_->attempt(),
                                        " failed: ", verdict.summary(), "; ", what_follows));
  progress_.BeginNextAttempt(std::move(verdict), spends_restart);
  growth_timer_.Clear();
  Gather(attempt()->placement());
  runner_.reset();
}

void Lifecycle::End(v1::Verdict verdict) {
  if (!verdict_) verdict_ = std::move(verdict);
  context_.RequestStep();
}

void Lifecycle::Stop(int signal, v1::StopJobRequest::Force force, absl::string_view reason) {
  v1::Verdict verdict =
      Stopped(signal, reason.empty() ? absl::StrCat("by ", SignalName(signal)) : reason);
  auto want = v1::Assignment::STOP;
  if (force == v1::StopJobRequest::KILL) want = v1::Assignment::KILL;
  if (force == v1::StopJobRequest::ABANDON) want = v1::Assignment::ABANDON;

  v1::Event event;
  event.mutable_stop_requested()->set_signal(signal);
  event.mutable_stop_requested()->set_kill(want > v1::Assignment::STOP);
  event.mutable_stop_requested()->set_reason(verdict.summary());
  context_.Emit(std::move(event));
  roster_.StopAwaitingHosts();
  if (runner_) {
    runner_->StopJob(std::move(verdict), signal, want);
  } else {
    End(std::move(verdict));
  }
}

void Lifecycle::MemberArrived(const Member& member) {
  last_arrival_ = context_.now();
  if (gatherer_) {
    gatherer_->RosterChanged();
  } else if (progress_.stopping()) {
    runner_->RosterChanged();
  } else if (attempt()->TasksOn(member).empty()) {
    runner_->fence().SpareArrived();
    AssignLateSidecars(member);
    if (attempt()->TasksOn(member).empty()) health_.Recheck(member);
    ScheduleGrowth();
  }
}

void Lifecycle::ScheduleGrowth() {
  const v1::Shape& shape = context_.job.shape();
  if (IsFull(shape, attempt()->size(), attempt()->hosts())) return;
  const bool complete = IsFull(shape, roster_.available_slots(), roster_.available());
  const double wait_s = complete ? 0 : context_.job.policy().settle_s();
  growth_timer_.Set(last_arrival_ + absl::Seconds(wait_s), [this] { ConsiderGrowth(); });
}

void Lifecycle::HealthReported(const Member& member, const v1::Health& health) {
  const bool running = runner_ && !progress_.stopping();
  if (running && !attempt()->TasksOn(member).empty()) return;
  const bool was_well = member.fault().empty();
  if (!health_.Answered(member, health) || was_well == member.fault().empty()) return;
  // What a gathering or stopping job makes of a fault is told along with its decision.
  if (!running) return;
  progress_.NotifyEvenIfSaid(absl::StrCat(
      "the idle host ", member.name(),
      was_well ? " has a fault: " + member.fault() : " passes its health check again"));
}

void Lifecycle::OnHealthChanged() {
  if (gatherer_) {
    gatherer_->RosterChanged();
  } else if (progress_.stopping()) {
    runner_->RosterChanged();
  } else {
    ScheduleGrowth();
  }
}

void Lifecycle::MemberGone() {
  if (gatherer_) {
    gatherer_->MemberGone();
  } else {
    runner_->RosterChanged();
  }
}

void Lifecycle::AssignLateSidecars(const Member& member) {
  const Attempt& running = *attempt();
  for (int role = 0; role < running.shape().roles_size(); ++role) {
    if (running.shape().roles(role).kind() != v1::Role::SIDECAR) continue;
    for (const Task& task : running.TasksOfRole(role)) {
      for (int slot = 0; slot < member.offer().slots_size() && !task.placed(); ++slot) {
        if (running.InSlot(member, slot) != nullptr ||
            !CanTakeLate(member, member.offer().slots(slot), running.RoleOf(task), task.index)) {
          continue;
        }
        runner_->AssignLate(running.PlaceOf(task), member, slot);
        placement_store_.AddLate(running.PlaceOf(task), member, slot);
        roster_.HoldOrders(member);
      }
    }
  }
}

void Lifecycle::ConsiderGrowth() {
  // A job in which a task has finished is too near its end to start again.
  const int size = attempt()->size();
  if (progress_.stopping() || attempt()->counts().unexited < size) return;
  const absl::StatusOr<JobPlacement> placement =
      ChoosePlacement(context_.job, roster_, attempt()->placement());
  // If the members cannot hold the job anew, it stays as it is.
  const int new_size = placement.ok() ? CountPlacedTasks(context_.job.shape(), *placement) : 0;
  if (new_size <= size) return;
  // The running attempt is given up only for hosts that have been found well, and do not keep
  // failing.
  Members newcomers = HostsOf(*placement, roster_);
  std::erase_if(newcomers, [&](const Member* host) { return !attempt()->TasksOn(*host).empty(); });
  const auto is_well = [](const Member* host) {
    return host->fault().empty() && HasFreeRestartLeft(*host);
  };
  if (health_.Settle(newcomers) && std::ranges::all_of(newcomers, is_well)) {
    runner_->Stop(Growing(size, new_size));
  }
}

std::optional<v1::Wanted> Lifecycle::WantedOf(const Member& member) const {
  const Attempt* placed = runner_ ? attempt() : gatherer_->proposal();
  if (placed == nullptr && gatherer_->release_number() == 0) return std::nullopt;
  v1::Wanted wanted;
  wanted.set_attempt(progress_->attempt());
  wanted.set_restarts(progress_->restarts());
  if (placed == nullptr) {
    wanted.set_proposal(gatherer_->release_number());
    return wanted;
  }
  *wanted.mutable_placement() = placed->PlacementOf(&member);
  if (gatherer_) {
    wanted.set_proposal(gatherer_->proposal_number());
    return wanted;
  }
  int i = 0;
  for (const Task* task : placed->TasksOn(member)) {
    wanted.mutable_placement()->mutable_assignments(i++)->set_want(runner_->Want(*task));
  }
  wanted.set_stop_signal(progress_.StopSignal());
  *wanted.mutable_signals() = progress_->signals();
  runner_->prober().AddProbes(member, wanted);
  runner_->fence().AddWitnesses(member, wanted);
  return wanted;
}

void Lifecycle::CheckInvariants() const {
  CHECK_NE(gatherer_ != nullptr, runner_ != nullptr) << "a live job has exactly one attempt";
  CHECK_EQ(gatherer_ != nullptr, progress_->phase() == v1::JobStatus::GATHERING);
  CHECK_EQ(context_.attempt, progress_->attempt());
  CHECK_LE(progress_->restarts(), progress_->attempt());
  CHECK_LE(progress_->restarts(), context_.job.policy().max_restarts());
  CHECK(!verdict_ || context_.step_requested());
  CHECK(runner_ || !growth_timer_.pending());
  if (runner_) runner_->CheckInvariants();
  if (gatherer_) gatherer_->CheckInvariants();
}

}  // namespace muster
