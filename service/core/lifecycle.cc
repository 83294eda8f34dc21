// Attempts: their beginning, their end, and what is wanted of the agents meanwhile.
#include "service/core/lifecycle.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "proto/shape.h"
#include "service/core/seating.h"
#include "service/core/verdict.h"

namespace muster {
namespace {

v1::Verdict DryRunDone() {
  v1::Verdict verdict;
  verdict.set_result(v1::Verdict::SUCCEEDED);
  verdict.set_summary("dry run: nothing was started");
  return verdict;
}

}  // namespace

Lifecycle::Lifecycle(Context& context, const record::Job& job, Observer& observer)
    : context_(context),
      job_(job),
      observer_(observer),
      journal_(context, job.id(), [&observer] { observer.StatusChanged(); }),
      roster_(context, job, [this](Member& member) { OnLost(member); }),
      last_arrival_(context.now()),
      hope_(context.timers),
      growth_(context.timers),
      end_(context.timers) {}

void Lifecycle::Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts) {
  journal_.Edit().set_attempt_at(ToSeconds(context_.now()));
  for (const v1::ExpectedHost& host : hosts) roster_.Expect(host);
  Gather({});
  const bool slots_known =
      !hosts.empty() && std::all_of(hosts.begin(), hosts.end(),
                                    [](const v1::ExpectedHost& host) { return host.slots() > 0; });
  if (job_.policy().dry_run() && slots_known && !WantsResources(job_.shape())) {
    absl::StatusOr<Seating> seating = HopedSeating(job_, roster_);
    if (seating.ok()) return OnSeated(*std::move(seating));
    End(GaveUp(v1::Verdict::CANNOT_PLACE, std::string(seating.status().message())));
  }
}

absl::Status Lifecycle::Restore(const JobRows& rows) {
  RETURN_IF_ERROR(journal_.Restore(rows));
  RETURN_IF_ERROR(roster_.Restore(rows));
  const bool gathering = journal_->phase() == v1::JobStatus::GATHERING;
  Seating seating;
  if (!gathering || rows.contains(kSeatingRow)) {
    RETURN_IF_ERROR(ReadRow(rows, kSeatingRow, stored_seating_));
    ASSIGN_OR_RETURN(seating, FromRecord(stored_seating_, job_, roster_));
  }
  if (gathering) {
    Gather(std::move(seating));
    OnDeparture();
    return absl::OkStatus();
  }
  Supervise(std::move(seating));
  for (const record::Seating::LateSeat& late : stored_seating_.late()) {
    if (static_cast<size_t>(late.task()) >= attempt()->tasks().size()) {
      return DamagedRow(kSeatingRow);
    }
    supervisor_->SeatLate(attempt()->tasks()[late.task()], roster_.members()[late.member()],
                          late.slot());
  }
  for (const Member& member : roster_.members()) {
    if (member.record.has_exit() && member.record.exit_attempt() == journal_->attempt()) {
      supervisor_->Finish(member);
    }
  }
  for (const Member& member : roster_.members()) {
    if (member.record.state() == record::Member::LOST) supervisor_->MemberLost(member);
  }
  return absl::OkStatus();
}

bool Lifecycle::Replaceable(int attempt) const {
  return !job_.launched() || (context_.outbox.durable() && attempt > 0);
}

void Lifecycle::Gather(Seating previous) {
  gatherer_ = std::make_unique<Gatherer>(
      context_, job_, roster_, std::move(previous), Replaceable(journal_->attempt()), last_arrival_,
      Gatherer::Callbacks{.seated = [this](Seating seating) { OnSeated(std::move(seating)); },
                          .failed = [this](v1::Verdict verdict) { End(std::move(verdict)); },
                          .proposed = [this] { observer_.WantsChanged(nullptr); }});
  observer_.RosterChanged();
}

void Lifecycle::Supervise(Seating seating) {
  gatherer_.reset();
  hope_.Clear();
  supervisor_ = std::make_unique<Supervisor>(context_, job_, roster_, journal_, std::move(seating),
                                             static_cast<Supervisor::Observer&>(*this));
}

void Lifecycle::OnSeated(Seating seating) {
  if (end_.pending()) return;
  bool has_init = false;
  for (const auto& seats : seating) {
    for (const Seat& seat : seats) {
      has_init |= seat.offer >= 0 && roster_.members()[seat.offer].record.request().has_init();
    }
  }
  if (context_.outbox.durable()) {
    stored_seating_ = ToRecord(seating);
    context_.outbox.Put(RowKey(job_.id(), kSeatingRow), stored_seating_);
  }
  record::Progress& progress = journal_.Edit();
  progress.set_placed_at(ToSeconds(context_.now()));
  progress.set_phase(has_init ? v1::JobStatus::INITIALIZING : v1::JobStatus::RUNNING);
  progress.set_commands_started(!has_init);
  wants_gate_ = journal_.Save();
  Supervise(std::move(seating));
  if (job_.policy().dry_run()) return End(DryRunDone());
  for (const Member& member : roster_.members()) {
    if (journal_->attempt() > 0 || member.record.state() != record::Member::LOST) continue;
    journal_.Notify(absl::StrCat("going on without ", member.name(), ": ", member.record.error()));
  }
  observer_.WantsChanged(nullptr);
  observer_.Placed();
}

std::optional<v1::Wanted> Lifecycle::WantedOf(const Member& member) const {
  const Attempt* seated = supervisor_ ? attempt() : gatherer_->proposal();
  if (seated == nullptr || end_.pending()) return std::nullopt;
  v1::Wanted wanted;
  wanted.set_attempt(journal_->attempt());
  wanted.set_restarts(journal_->restarts());
  *wanted.mutable_placement() = seated->PlacementOf(&member);
  if (!supervisor_) {
    wanted.set_proposal(gatherer_->proposal_number());
    return wanted;
  }
  int i = 0;
  for (const int place : seated->TasksOn(member)) {
    wanted.mutable_placement()->mutable_assignments(i++)->set_want(
        supervisor_->Want(seated->tasks()[place]));
  }
  wanted.set_stop_signal(journal_->stop_signal() != 0 ? journal_->stop_signal() : SIGTERM);
  *wanted.mutable_signals() = journal_->signals();
  return wanted;
}

void Lifecycle::Stop(int signal, v1::StopJobRequest::Force force, absl::string_view reason) {
  const v1::Verdict stopped =
      Stopped(signal, reason.empty() ? absl::StrCat("by ", SignalName(signal)) : reason);
  if (!supervisor_) return End(stopped);
  const auto want = force == v1::StopJobRequest::ABANDON ? v1::Assignment::ABANDON
                    : force == v1::StopJobRequest::KILL  ? v1::Assignment::KILL
                                                         : v1::Assignment::STOP;
  if (want <= journal_->force()) return;
  record::Progress& progress = journal_.Edit();
  if (progress.stop_signal() == 0) progress.set_stop_signal(signal);
  progress.set_force(want);
  if (progress.cause().cause() == v1::Verdict::RESIZED) progress.clear_cause();
  supervisor_->Stop(stopped);
  observer_.WantsChanged(nullptr);
}

absl::Status Lifecycle::Signal(const v1::SignalJobRequest& request) {
  if (!supervisor_ || !journal_->commands_started()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the commands of job ", job_.name(), " have not started yet"));
  }
  RETURN_IF_ERROR(attempt()->Select(request.tasks()).status());
  v1::SignalOrder order;
  order.set_id(request.request_id());
  order.set_signal(request.signal());
  *order.mutable_tasks() = request.tasks();
  if (journal_.RecordSignal(std::move(order))) observer_.WantsChanged(nullptr);
  return absl::OkStatus();
}

void Lifecycle::NoteOutput(int attempt, const v1::TaskId& task) {
  if (supervisor_ && attempt == journal_->attempt()) supervisor_->NoteOutput(task);
}

bool Lifecycle::WillRestart(const v1::Verdict& verdict) {
  if (verdict.result() == v1::Verdict::SUCCEEDED || journal_->stop_signal() != 0) return false;
  if (verdict.cause() == v1::Verdict::RESIZED) return true;
  if (!HasRestartLeft(job_.policy(), journal_->restarts()) || roster_.all_left()) return false;
  return Replaceable(journal_->attempt() + 1) || !FindHopeless(job_, roster_);
}

void Lifecycle::AttemptEnded(v1::Verdict verdict, bool restart) {
  if (!restart) return End(std::move(verdict));
  verdict.set_attempt(journal_->attempt());
  observer_.Restarting(verdict);
  const bool resized = verdict.cause() == v1::Verdict::RESIZED;
  if (verdict.cause() == v1::Verdict::TASK_FAILED) {
    Member& member = roster_.members()[verdict.culprits(0).host_index()];
    member.record.set_blame(member.record.blame() + 1);
    roster_.Save(member);
  }
  journal_.Notify(resized ? verdict.summary()
                          : absl::StrCat("attempt ", journal_->attempt(), " failed: ",
                                         verdict.summary(), "; restart ", journal_->restarts() + 1,
                                         " of ", job_.policy().max_restarts()));
  journal_.RecordAttempt(std::move(verdict));

  record::Progress& progress = journal_.Edit();
  progress.set_phase(v1::JobStatus::GATHERING);
  progress.set_attempt(progress.attempt() + 1);
  progress.set_restarts(progress.restarts() + (resized ? 0 : 1));
  progress.set_attempt_at(ToSeconds(context_.now()));
  progress.clear_placed_at();
  progress.clear_commands_started();
  progress.clear_cause();
  progress.clear_signals();
  wants_gate_ = journal_.Save();

  Seating previous = attempt()->seating();
  growth_.Clear();
  supervisor_.reset();
  Gather(std::move(previous));
}

void Lifecycle::End(v1::Verdict verdict) {
  verdict.set_attempt(journal_->attempt());
  end_.Soon([this, verdict = std::move(verdict)] { observer_.Ended(verdict); });
}

}  // namespace muster
