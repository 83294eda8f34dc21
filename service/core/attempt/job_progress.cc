#include "service/core/attempt/job_progress.h"

#include <csignal>
#include <utility>

#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"

namespace muster {
namespace {

constexpr int kNoticesKept = 100;
constexpr size_t kLongestNotice = 2048;
constexpr int kAttemptsKept = 10;
constexpr int kSignalsKept = 32;

template <typename T>
void AppendBounded(google::protobuf::RepeatedPtrField<T>& list, T item, int most) {
  if (list.size() == most) list.DeleteSubrange(0, 1);
  *list.Add() = std::move(item);
}

}  // namespace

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

void JobProgress::BeginFirstAttempt() { Edit().set_attempt_at(ToSeconds(context_.now())); }

void JobProgress::SetPlaced(bool has_init) {
  CHECK_EQ(record_.phase(), v1::JobStatus::GATHERING);
  Edit().set_placed_at(ToSeconds(context_.now()));
  record_.set_phase(v1::JobStatus::INITIALIZING);
  if (!has_init) StartCommands();
  attempt_gate_ = BatchGate();
}

void JobProgress::StartCommands() {
  CHECK_EQ(record_.phase(), v1::JobStatus::INITIALIZING);
  Edit().set_phase(v1::JobStatus::RUNNING);
  record_.set_commands_started(true);
  if (context_.job.policy().dry_run()) return;
  v1::Event event;
  event.mutable_attempt_started();
  context_.Emit(std::move(event));
}

void JobProgress::BeginNextAttempt(v1::Verdict previous) {
  CHECK(stopping());
  Edit().set_phase(v1::JobStatus::GATHERING);
  if (previous.cause() != v1::Verdict::RESIZED) record_.set_restarts(record_.restarts() + 1);
  AppendBounded(*record_.mutable_earlier_attempts(), std::move(previous), kAttemptsKept);
  record_.set_attempt(record_.attempt() + 1);
  record_.set_attempt_at(ToSeconds(context_.now()));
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
