#include "service/core/attempt/job_progress.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/diagnostics.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/policy.h"
#include "service/core/attempt/time_account.h"

namespace muster {
namespace {

constexpr int kNoticesKept = 100;
constexpr size_t kLongestNotice = 2048;
constexpr int kAttemptsKept = 10;
constexpr int kSignalsKept = 32;
constexpr int kAttemptTimesKept = 100;
// An attempt whose commands ran for less than this has died young.
constexpr absl::Duration kLongLife = absl::Minutes(1);
constexpr absl::Duration kFirstRestartDelay = absl::Seconds(1);
constexpr absl::Duration kLongestRestartDelay = absl::Minutes(1);

template <typename T>
void AppendBounded(google::protobuf::RepeatedPtrField<T>& list, T item, int most) {
  if (list.size() == most) list.DeleteSubrange(0, 1);
  *list.Add() = std::move(item);
}

}  // namespace

absl::Status JobProgress::Restore(const JobRows& rows) {
  RETURN_IF_ERROR(ReadRow(rows, kProgressRow, record_));
  if (!record_.attempt_times().empty()) return absl::OkStatus();
  // 0.1.0 kept no account, so all the time that it ran the job counts as running.
  record_.mutable_ended_time()->set_running_s(
      std::max(record_.attempt_at() - context_.job.created_at(), 0.0));
  BeginTimes();
  v1::AttemptTimes& current = *record_.mutable_attempt_times(0);
  current.set_placed_at(record_.placed_at());
  if (record_.commands_started()) current.set_started_at(record_.placed_at());
  return absl::OkStatus();
}

record::Progress& JobProgress::Edit() {
  if (context_.outbox.durable()) save_timer_.Soon([this] { context_.Save(kProgressRow, record_); });
  changed_ = true;
  context_.RequestStep();
  return record_;
}

Gate JobProgress::BatchGate() {
  // Only a batch with a write has a gate of its own, so the write cannot wait for the timer.
  save_timer_.Clear();
  context_.Save(kProgressRow, record_);
  return context_.outbox.gate();
}

int JobProgress::StopSignal() const {
  return record_.stop_signal() != 0 ? record_.stop_signal() : SIGTERM;
}

void JobProgress::BeginFirstAttempt() {
  Edit().set_attempt_at(ToSeconds(context_.now()));
  BeginTimes();
}

void JobProgress::BeginTimes() {
  v1::AttemptTimes current;
  current.set_attempt(record_.attempt());
  current.set_begun_at(record_.attempt_at());
  AppendBounded(*record_.mutable_attempt_times(), std::move(current), kAttemptTimesKept);
}

void JobProgress::SetPlaced(bool has_init) {
  CHECK_EQ(record_.phase(), v1::JobStatus::GATHERING);
  Edit().set_placed_at(ToSeconds(context_.now()));
  EditTimes().set_placed_at(record_.placed_at());
  record_.clear_restart_at();
  record_.set_phase(v1::JobStatus::INITIALIZING);
  if (!has_init) StartCommands();
  attempt_gate_ = BatchGate();
}

void JobProgress::StartCommands() {
  CHECK_EQ(record_.phase(), v1::JobStatus::INITIALIZING);
  Edit().set_phase(v1::JobStatus::RUNNING);
  record_.set_commands_started(true);
  EditTimes().set_started_at(ToSeconds(context_.now()));
  if (context_.job.policy().dry_run()) return;
  v1::Event event;
  event.mutable_attempt_started();
  context_.Emit(std::move(event));
}

void JobProgress::SetStopping(absl::Time well_until) {
  Edit().set_phase(v1::JobStatus::STOPPING);
  v1::AttemptTimes& current = EditTimes();
  current.set_stopping_at(ToSeconds(context_.now()));
  current.set_fault_at(
      std::max({ToSeconds(well_until), current.placed_at(), current.started_at()}));
}

void JobProgress::SetStopped() {
  if (times().stopped_at() == 0) EditTimes().set_stopped_at(ToSeconds(context_.now()));
}

int JobProgress::RestartsInARow() const {
  const bool lived_long = record_.commands_started() &&
                          absl::Seconds(times().stopping_at() - times().started_at()) >= kLongLife;
  return lived_long ? 0 : record_.restarts_in_a_row();
}

absl::Duration JobProgress::RestartDelay() const {
  const v1::Policy& policy = context_.job.policy();
  if (policy.has_restart_delay_s()) return absl::Seconds(policy.restart_delay_s());
  constexpr int kMostDoublings = 16;
  const int in_a_row = RestartsInARow();
  if (in_a_row <= 0) return absl::ZeroDuration();
  return std::min(kFirstRestartDelay * (1 << std::min(in_a_row - 1, kMostDoublings)),
                  kLongestRestartDelay);
}

void JobProgress::AccountForTime(v1::JobStatus& status) const {
  const bool restart_likely = record_.has_cause() && record_.stop_signal() == 0 &&
                              (record_.cause().cause() == v1::Verdict::RESIZED ||
                               HasRestartLeft(context_.job.policy(), record_.restarts()));
  *status.mutable_attempt_times() = record_.attempt_times();
  v1::TimeAccount& current = *status.mutable_attempt_times()->rbegin()->mutable_time();
  current = AccountFor(times(), ToSeconds(context_.now()), restart_likely);
  *status.mutable_time() = record_.ended_time();
  AddTime(current, *status.mutable_time());
}

void JobProgress::BeginNextAttempt(v1::Verdict previous, bool spends_restart) {
  CHECK(stopping());
  const absl::Duration delay = spends_restart ? RestartDelay() : absl::ZeroDuration();
  if (delay > absl::ZeroDuration()) record_.set_restart_at(ToSeconds(context_.now() + delay));
  record_.set_restarts_in_a_row(RestartsInARow() + (spends_restart ? 1 : 0));
  if (spends_restart) record_.set_restarts(record_.restarts() + 1);
  CloseAttemptTimes(EditTimes(), ToSeconds(context_.now()), previous.cause(), /*followed=*/true);
  AddTime(times().time(), *record_.mutable_ended_time());

  Edit().set_phase(v1::JobStatus::GATHERING);
  AppendBounded(*record_.mutable_earlier_attempts(), std::move(previous), kAttemptsKept);
  record_.set_attempt(record_.attempt() + 1);
  record_.set_attempt_at(ToSeconds(context_.now()));
  BeginTimes();
  record_.clear_placed_at();
  record_.clear_commands_started();
  record_.clear_cause();
  record_.clear_signals();
  attempt_gate_ = BatchGate();
}

void JobProgress::SetCause(v1::Verdict cause) {
  if (!record_.has_cause()) *Edit().mutable_cause() = std::move(cause);
}

void JobProgress::ReplaceCause(v1::Verdict cause) { *Edit().mutable_cause() = std::move(cause); }

bool JobProgress::RequestStop(int signal, v1::Assignment::Want force) {
  if (force <= record_.force()) return false;
  Edit().set_force(force);
  if (record_.stop_signal() == 0) record_.set_stop_signal(signal);
  // The job will not grow after all, so the stop becomes the cause.
  if (record_.cause().cause() == v1::Verdict::RESIZED) record_.clear_cause();
  return true;
}

bool JobProgress::AddSignal(v1::SignalOrder order) {
  for (const v1::SignalOrder& known : record_.signals()) {
    if (known.id() == order.id()) return false;
  }
  AppendBounded(*Edit().mutable_signals(), std::move(order), kSignalsKept);
  return true;
}

void JobProgress::Notify(std::string text) {
  if (text.size() > kLongestNotice) text = Printable(text.substr(0, kLongestNotice)) + "...";
  for (const v1::Notice& given : record_.notices()) {
    if (given.at() >= record_.attempt_at() && given.text() == text) return;
  }
  NotifyEvenIfSaid(std::move(text));
}

void JobProgress::NotifyEvenIfSaid(std::string text) {
  auto& notices = *Edit().mutable_notices();
  v1::Event event;
  v1::Notice& notice = *event.mutable_notice();
  notice.set_number(notices.empty() ? 1 : notices.rbegin()->number() + 1);
  notice.set_at(ToSeconds(context_.now()));
  notice.set_text(std::move(text));
  AppendBounded(notices, notice, kNoticesKept);
  context_.Emit(std::move(event));
}

}  // namespace muster
