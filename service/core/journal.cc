#include "service/core/journal.h"

#include <algorithm>
#include <utility>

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

Journal::Journal(Context& context, std::string job_id, std::function<void()> on_change)
    : context_(context),
      job_id_(std::move(job_id)),
      on_change_(std::move(on_change)),
      unsaved_(context.timers) {}

record::Progress& Journal::Edit() {
  if (context_.outbox.durable()) {
    unsaved_.Soon([this] { context_.outbox.Put(RowKey(job_id_, kProgressRow), progress_); });
  }
  on_change_();
  return progress_;
}

Gate Journal::Save() {
  if (unsaved_.pending()) context_.outbox.Put(RowKey(job_id_, kProgressRow), progress_);
  unsaved_.Clear();
  return context_.outbox.gate();
}

void Journal::Notify(std::string text) {
  if (text.size() > kLongestNotice) text = Printable(text.substr(0, kLongestNotice)) + "...";
  for (const v1::Notice& given : progress_.notices()) {
    if (given.at() >= progress_.attempt_at() && given.text() == text) return;
  }
  auto& notices = *Edit().mutable_notices();
  v1::Notice notice;
  notice.set_number(notices.empty() ? 1 : notices.rbegin()->number() + 1);
  notice.set_at(ToSeconds(context_.now()));
  notice.set_text(std::move(text));
  AppendBounded(notices, std::move(notice), kNoticesKept);
}

void Journal::RecordAttempt(v1::Verdict verdict) {
  AppendBounded(*Edit().mutable_earlier_attempts(), std::move(verdict), kAttemptsKept);
}

bool Journal::RecordSignal(v1::SignalOrder signal) {
  const auto& signals = progress_.signals();
  if (std::any_of(signals.begin(), signals.end(),
                  [&](const v1::SignalOrder& known) { return known.id() == signal.id(); })) {
    return false;
  }
  AppendBounded(*Edit().mutable_signals(), std::move(signal), kSignalsKept);
  return true;
}

}  // namespace muster
