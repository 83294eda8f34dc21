#include <string>
#include <vector>

#include "absl/time/time.h"
#include "service/core/core.h"
#include "tools/bench/load/imaginary_job.h"
#include "tools/bench/load/measure.h"
#include "tools/bench/load/modes.h"

namespace muster::bench {
namespace {

// A shell with no network and no disk: every write commits, and every message
// drains, at once. Agent N's stream is call N + 1.
class BareShell {
 public:
  explicit BareShell(const ImaginaryJob& job) : job_(job) {}

  int placed() const { return placed_; }
  int succeeded() const { return succeeded_; }

  // Hands the core one report from each agent, in batches as a busy server
  // would. Returns the time that took.
  template <typename MakeReport>
  double Round(int agents, MakeReport make_report) {
    constexpr int kBatch = 64;
    const double start = MonotonicSeconds();
    for (int agent = 0; agent < agents; ++agent) {
      core_.Handle({.id = static_cast<CallId>(agent) + 1}, make_report(agent));
      if (agent % kBatch == kBatch - 1) Settle();
    }
    Settle();
    return MonotonicSeconds() - start;
  }

 private:
  void Settle() {
    now_ += absl::Milliseconds(1);
    core_.Advance(now_);
    while (true) {
      const Effects effects = core_.TakeEffects();
      if (effects.writes.empty() && effects.replies.empty()) return;
      if (!effects.writes.empty()) core_.Committed(effects.serial);
      for (const Reply& reply : effects.replies) Deliver(reply);
    }
  }

  void Deliver(const Reply& reply) {
    Must(reply.status);
    if (!reply.last) core_.Drained(reply.call);
    if (!reply.message) return;
    v1::AgentOrder order;
    CHECK(order.ParseFromString(*reply.message));
    if (order.has_verdict()) {
      CHECK_EQ(order.verdict().result(), v1::Verdict::SUCCEEDED) << order.verdict().summary();
      ++succeeded_;
    } else if (!order.wanted().placement().assignments().empty()) {
      job_.CheckPlacement(static_cast<int>(reply.call) - 1, order.wanted().placement());
      ++placed_;
    }
  }

  const ImaginaryJob& job_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  Core core_{{.durable = true, .new_job_id = [] { return "corealone"; }}, now_};
  int placed_ = 0;
  int succeeded_ = 0;
};

}  // namespace

void RunCoreAlone(const Settings& settings) {
  const int slots = settings.Number("slots");
  const int agents = settings.Number("tasks") / slots;
  const ImaginaryJob job("core", agents, slots);
  const v1::AgentReport running = job.Progress(v1::TaskState::RUNNING);
  const v1::AgentReport ended = job.Progress(v1::TaskState::ENDED);
  const double memory_before = PeakResidentBytes();

  BareShell shell(job);
  const double gathering =
      shell.Round(agents, [&](int agent) { return job.Registration(agent, /*wants_spec=*/false); });
  CHECK_EQ(shell.placed(), agents);
  const double starting = shell.Round(
      agents, [&](int) -> const auto& { return running; });
  const double ending = shell.Round(
      agents, [&](int) -> const auto& { return ended; });
  CHECK_EQ(shell.succeeded(), agents);
  PrintFigures({{"time", gathering + starting + ending},
                {"gathering", gathering},
                {"memory", PeakResidentBytes() - memory_before}});
}

}  // namespace muster::bench
