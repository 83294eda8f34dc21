// A job's own course: beginning, status, restart, end. Its calls are in job_calls.cc.
#include "service/core/job.h"

#include <utility>

#include "base/units.h"
#include "service/core/job_status.h"
#include "service/core/lost_peer.h"
#include "service/core/verdict.h"

namespace muster {
namespace {

constexpr absl::Duration kShortfallPeriod = absl::Milliseconds(200);
// So that finding who is missing takes a bounded share of the server's time.
constexpr absl::Duration kShortfallPeriodPerTask = absl::Microseconds(20);
// Agents are told once nobody has come for this long.
constexpr absl::Duration kShortfallSteady = absl::Seconds(1);

absl::Duration ShortfallPeriod(const Shortfall& shortfall) {
  return std::max(kShortfallPeriod, shortfall.wanted * kShortfallPeriodPerTask);
}

}  // namespace

Job::Job(Context& context, record::Job record)
    : context_(context),
      record_(std::move(record)),
      shortfall_stale_(context.timers),
      shortfall_steady_(context.timers),
      status_changed_(context.timers) {}

v1::Event Job::NewEvent() const {
  v1::Event event;
  event.set_at(ToSeconds(context_.now()));
  event.set_job_id(record_.id());
  event.set_attempt(attempt_);
  return event;
}

void Job::NewAttempt(int attempt) {
  attempt_ = attempt;
  failure_ = absl::OkStatus();
  shortfall_ = {};
  keys_.emplace(context_, record_.id(), attempt);
  barriers_.emplace(context_, record_.id());
}

void Job::Begin(const google::protobuf::RepeatedPtrField<v1::ExpectedHost>& hosts) {
  context_.outbox.Put(RowKey(record_.id(), kJobRow), record_);
  status_gate_ = context_.outbox.gate();
  v1::Event event = NewEvent();
  event.mutable_job_created()->set_name(record_.name());
  *event.mutable_job_created()->mutable_shape() = record_.shape();
  context_.outbox.Emit(std::move(event));
  NewAttempt(0);
  live_ = std::make_unique<Live>(context_, record_, static_cast<Lifecycle::Observer&>(*this));
  live_->lifecycle.Begin(hosts);
}

absl::Status Job::Restore(const JobRows& rows) {
  const bool has_ended = rows.contains(kEndRow);
  record::Progress progress;
  RETURN_IF_ERROR(has_ended ? ReadRow(rows, kEndRow, end_) : ReadRow(rows, kProgressRow, progress));
  NewAttempt(has_ended ? end_.status().attempt() : progress.attempt());
  RETURN_IF_ERROR(keys_->store().Restore(rows));
  RETURN_IF_ERROR(barriers_->Restore(rows));
  if (has_ended) {
    SetEnd(std::move(*end_.mutable_status()));
    return absl::OkStatus();
  }
  live_ = std::make_unique<Live>(context_, record_, static_cast<Lifecycle::Observer&>(*this));
  return live_->lifecycle.Restore(rows);
}

void Job::Adopt(v1::JobStatus status) {
  if (status.phase() != v1::JobStatus::ENDED) {
    status.set_phase(v1::JobStatus::ENDED);
    status.set_ended_at(status.now_at());
    status.clear_waiting_for();
    *status.mutable_verdict() =
        GaveUp(v1::Verdict::SERVER_LOST, "its server is gone, so its end was not recorded");
  }
  NewAttempt(status.attempt());
  SetEnd(std::move(status));
}

void Job::Remove() {
  keys_->Close(absl::NotFoundError("the job was removed"));
  context_.outbox.ErasePrefix(RowKey(record_.id(), ""));
  v1::Event event = NewEvent();
  event.mutable_job_removed();
  context_.outbox.Emit(std::move(event));
}

std::vector<std::string> Job::AgentIds() const {
  if (ended()) return {end_.agent_ids().begin(), end_.agent_ids().end()};
  std::vector<std::string> ids;
  for (const Member& member : live_->lifecycle.roster().members()) {
    const std::string& id = member.record.request().agent_id();
    if (!id.empty()) ids.push_back(id);
  }
  return ids;
}

v1::JobStatus Job::StatusWith(const Shortfall& shortfall) const {
  v1::JobStatus status = BriefStatus(record_, live_->lifecycle, keys_->store());
  status.set_now_at(ToSeconds(context_.now()));
  if (live_->lifecycle.gatherer() != nullptr) {
    status.set_tasks_wanted(shortfall.wanted);
    status.set_tasks_registered(shortfall.registered);
    status.set_waiting_for(shortfall.text);
  }
  return status;
}

v1::JobStatus Job::Status(bool brief) const {
  if (ended()) {
    v1::JobStatus status = brief ? brief_ : end_.status();
    status.set_now_at(ToSeconds(context_.now()));
    return status;
  }
  const Gatherer* gatherer = live_->lifecycle.gatherer();
  v1::JobStatus status = StatusWith(gatherer != nullptr ? gatherer->Waiting() : Shortfall());
  if (!brief) AddTasksAndHosts(live_->lifecycle, status);
  return status;
}

void Job::StatusChanged() {
  status_changed_.Soon([this] {
    for (const CallId call : watchers_) context_.waiters.Wake(call);
    live_->streams.NoticesChanged();
  });
}

void Job::RosterChanged() {
  if (live_->lifecycle.gatherer() == nullptr || shortfall_stale_.pending()) return;
  shortfall_stale_.Set(context_.now() + ShortfallPeriod(shortfall_), [this] { UpdateShortfall(); });
}

void Job::UpdateShortfall() {
  const Gatherer* gatherer = live_->lifecycle.gatherer();
  if (gatherer == nullptr) return;
  const Shortfall before = std::exchange(shortfall_, gatherer->Waiting());
  if (before.text == shortfall_.text) return;
  StatusChanged();
  live_->streams.SetWaitingFor(shortfall_.text, false);
  // Longer than between two updates, or a large job would tell all its agents of each.
  shortfall_steady_.Set(
      context_.now() + std::max(kShortfallSteady, 2 * ShortfallPeriod(shortfall_)),
      [this] { live_->streams.SetWaitingFor(shortfall_.text, true); });
}

void Job::Placed() {
  shortfall_stale_.Clear();
  shortfall_steady_.Clear();
  live_->streams.SetWaitingFor("", false);
  for (const auto& [call, resume] : std::exchange(awaiting_placement_, {})) resume();
}

absl::Status Job::AttemptOver(int attempt, absl::string_view why) const {
  return absl::AbortedError(absl::StrCat("attempt ", attempt, kAttemptOver, why));
}

void Job::AttemptFailed(const std::string& why) {
  failure_ = AttemptOver(attempt_, why);
  keys_->Abort(failure_);
  barriers_->Abort(failure_);
}

void Job::Restarting(const v1::Verdict& verdict) {
  AttemptFailed(verdict.summary());
  keys_->Close(failure_);
  context_.outbox.ErasePrefix(RowKey(record_.id(), kAttemptRows));
  NewAttempt(attempt_ + 1);
}

void Job::Ended(v1::Verdict verdict) {
  v1::JobStatus status = Status(false);
  status.set_phase(v1::JobStatus::ENDED);
  status.set_ended_at(status.now_at());
  status.clear_waiting_for();
  *status.mutable_verdict() = std::move(verdict);
  for (std::string& id : AgentIds()) end_.add_agent_ids(std::move(id));
  SetEnd(std::move(status));

  context_.outbox.ErasePrefix(RowKey(record_.id(), kLiveRows));
  context_.outbox.Put(RowKey(record_.id(), kEndRow), end_);
  status_gate_ = context_.outbox.gate();
  v1::Event event = NewEvent();
  *event.mutable_job_ended()->mutable_verdict() = brief_.verdict();
  context_.outbox.Emit(std::move(event));

  live_->streams.End(brief_.verdict(), status_gate_);
  for (const CallId call : std::exchange(watchers_, {})) {
    context_.waiters.EndWith(call, brief_, status_gate_);
  }
  while (!awaiting_placement_.empty()) {
    context_.waiters.Fail(awaiting_placement_.begin()->first, failure_, status_gate_);
  }
  for (Timer* timer : {&shortfall_stale_, &shortfall_steady_, &status_changed_}) timer->Clear();
  live_.reset();
}

void Job::SetEnd(v1::JobStatus status) {
  google::protobuf::RepeatedPtrField<v1::TaskStatus> tasks;
  google::protobuf::RepeatedPtrField<v1::HostStatus> hosts;
  status.mutable_tasks()->Swap(&tasks);
  status.mutable_hosts()->Swap(&hosts);
  brief_ = status;
  status.mutable_tasks()->Swap(&tasks);
  status.mutable_hosts()->Swap(&hosts);
  *end_.mutable_status() = std::move(status);

  const v1::Verdict& verdict = brief_.verdict();
  failure_ = AttemptOver(attempt_, verdict.summary());
  keys_->Seal(failure_, verdict.result() == v1::Verdict::SUCCEEDED);
  barriers_->Abort(failure_);
}

void Job::NoteOutput(int attempt, const v1::TaskId& task) {
  if (!ended()) live_->lifecycle.NoteOutput(attempt, task);
}

void Job::Notify(std::string text) {
  if (!ended()) live_->lifecycle.journal().Notify(std::move(text));
}

}  // namespace muster
