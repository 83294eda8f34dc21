#include "service/core/runtime/context.h"

#include <utility>

#include "base/units.h"

namespace muster {
namespace {

constexpr int kEventsOfAKindPerPeriod = 256;
constexpr absl::Duration kEventPeriod = absl::Minutes(1);

}  // namespace

JobContext::JobContext(CoreContext& core, record::Job record, std::function<void()> step)
    : budget(core.budget),
      keys_account(core.keys_account),
      timers(core.timers),
      outbox(core.outbox),
      calls(core.calls),
      pager(core.pager),
      job(std::move(record)),
      step_(std::move(step)) {}

void JobContext::Save(absl::string_view row, const google::protobuf::MessageLite& value) {
  if (!outbox.durable()) return;
  outbox.AddWrite({Write::kPut, {RowKey(row), value.SerializeAsString()}});
}

void JobContext::Erase(absl::string_view row) {
  if (outbox.durable()) outbox.AddWrite({Write::kErase, {RowKey(row), ""}});
}

void JobContext::ErasePrefix(absl::string_view rows) {
  if (!outbox.durable()) return;
  outbox.AddWrite({Write::kErasePrefix, {RowKey(rows), ""}});
}

void JobContext::Emit(v1::Event event) {
  if (event.has_host_lost()) counters.set_hosts_lost(counters.hosts_lost() + 1);
  // The shell closes a job's files at job_ended, so the counts must come before it.
  if (now() >= period_end_ || event.has_job_ended()) {
    ReportOmittedEvents();
    period_end_ = now() + kEventPeriod;
  }
  const int count = ++event_counts_[event.kind_case()];
  if (count <= kEventsOfAKindPerPeriod) {
    Send(std::move(event));
  } else if (!omitted_timer_.pending()) {
    omitted_timer_.Set(period_end_, [this] { ReportOmittedEvents(); });
  }
}

void JobContext::Send(v1::Event event) {
  event.set_at(ToSeconds(now()));
  event.set_job_id(job.id());
  event.set_attempt(attempt);
  outbox.Emit(std::move(event));
}

void JobContext::ReportOmittedEvents() {
  for (const auto& [kind, count] : event_counts_) {
    if (count <= kEventsOfAKindPerPeriod) continue;
    v1::Event event;
    event.mutable_omitted()->set_kind(v1::Event::descriptor()->FindFieldByNumber(kind)->name());
    event.mutable_omitted()->set_count(count - kEventsOfAKindPerPeriod);
    Send(std::move(event));
  }
  event_counts_.clear();
  omitted_timer_.Clear();
}

}  // namespace muster
