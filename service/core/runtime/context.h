// What the parts of the core share: its clock, its effects and its open calls.
#pragma once

#include <functional>
#include <map>

#include "service/core/records.pb.h"
#include "service/core/runtime/open_calls.h"
#include "service/core/runtime/pager.h"
#include "service/core/runtime/rows.h"

namespace muster {

// A Core has one of these for all its jobs.
struct CoreContext {
  CoreContext(absl::Time now, bool durable, MemoryBudget given)
      : budget(given),
        timers(now),
        outbox(durable),
        calls(timers, outbox),
        pager(timers, outbox, budget) {}

  const MemoryBudget budget;
  // What the keys of running jobs keep in memory.
  MemoryAccount keys_account;
  Timers timers;
  Outbox outbox;
  OpenCalls calls;
  Pager pager;
};

// Each Job has one of these, which outlives the job's other parts.
//
// A part never calls its owner. When it has something to report, from a call or from a timer, it
// keeps that and calls RequestStep(). The job's loop, Job::Step(), then comes and asks for it.
class JobContext {
 public:
  JobContext(CoreContext& core, record::Job record, std::function<void()> step);

  absl::Time now() const { return timers.now(); }

  // Has Job::Step() run once, after the current batch of requests.
  void RequestStep() { step_timer_.Soon(step_); }
  bool step_requested() const { return step_timer_.pending(); }

  // These write the job's rows, which rows.h names. They do nothing unless the server is durable.
  void Save(absl::string_view row, const google::protobuf::MessageLite& value);
  void Erase(absl::string_view row);
  void ErasePrefix(absl::string_view rows);
  // These turn the name of a row, or of several, into keys of the database.
  std::string RowKey(absl::string_view row) const { return absl::StrCat(job.id(), "/", row); }
  RowRange RowsUnder(absl::string_view rows) const { return PrefixRange(RowKey(rows)); }

  // Fills in the time, the job and the attempt, and adds the event to the effects. When a job has
  // too many events of one kind in a minute, the rest are only counted.
  void Emit(v1::Event event);

  const MemoryBudget& budget;
  MemoryAccount& keys_account;
  Timers& timers;
  Outbox& outbox;
  OpenCalls& calls;
  Pager& pager;
  const record::Job job;
  // The number of the current attempt, or of the last. Only Job sets it.
  int attempt = 0;
  // No decision depends on these.
  v1::JobCounters counters;

 private:
  void Send(v1::Event event);
  void ReportOmittedEvents();

  const std::function<void()> step_;
  Timer step_timer_{timers};
  // How many events of each kind the job has had in the period that ends at period_end_.
  std::map<v1::Event::KindCase, int> event_counts_;
  absl::Time period_end_ = absl::InfinitePast();
  Timer omitted_timer_{timers};
};

}  // namespace muster
