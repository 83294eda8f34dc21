// The history of what a job's tasks use.
#include <algorithm>
#include <limits>

#include "base/units.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/core/test_server.h"

namespace muster {
namespace {

// A job of one agent with two running tasks.
class UsageTest : public testing::Test {
 protected:
  UsageTest() {
    v1::AgentReport report;
    v1::RegisterRequest& request = *report.mutable_register_();
    request.set_job("j");
    request.set_agent_id("a");
    request.mutable_policy()->set_heartbeat_timeout_s(3600);
    v1::Role& role = *request.mutable_shape()->add_roles();
    role.set_name("worker");
    role.set_count(2);
    for (int slot = 0; slot < 2; ++slot) request.mutable_offer()->add_slots();
    server_.core().Handle({.id = stream_}, report);
    server_.TakeEffects();
  }

  void RunFor(absl::Duration duration, float first_cpu, float second_cpu) {
    v1::AgentReport report;
    for (const float cpu : {first_cpu, second_cpu}) {
      v1::SlotReport& slot = *report.add_slots();
      slot.set_slot(report.slots_size() - 1);
      slot.mutable_state()->set_phase(v1::TaskState::RUNNING);
      slot.mutable_state()->set_memory(1000);
      slot.mutable_state()->set_cpu_percent(cpu);
    }
    for (const absl::Time end = server_.now() + duration; server_.now() < end;) {
      server_.core().Handle({.id = stream_}, report);
      server_.TakeEffects();
      server_.SetTime(std::min(end, server_.core().NextDeadline()));
    }
  }

  v1::JobStatus Status() { return *server_.Status("j", /*brief=*/false); }

  TestServer server_{/*durable=*/false};
  const CallId stream_ = server_.NewCall();
};

TEST_F(UsageTest, CoversALongJobInBoundedSpaceAndKeepsAShortPeakInItsPlace) {
  RunFor(absl::Hours(5), 100, 300);
  const double peak_at = ToSeconds(server_.now());
  RunFor(absl::Seconds(8), 0, 900);
  RunFor(absl::Hours(19), 100, 300);

  const v1::UsageHistory usage = Status().usage();
  const v1::UsageHistory::Series& cpu = usage.cpu_percent();
  EXPECT_THAT(cpu.mean_size(), testing::AllOf(testing::Gt(128), testing::Le(256)));
  EXPECT_NEAR(usage.start_at() + cpu.mean_size() * usage.step_s(), ToSeconds(server_.now()),
              usage.step_s());
  const int peak = static_cast<int>((peak_at + 8 - usage.start_at()) / usage.step_s());
  for (int step = 0; step < cpu.mean_size(); ++step) {
    EXPECT_EQ(cpu.least(step), step == peak ? 0 : 100) << step;
    EXPECT_EQ(cpu.most(step), step == peak ? 900 : 300) << step;
    EXPECT_NEAR(cpu.mean(step), 200, step == peak ? 5 : 0.01) << step;
  }
  EXPECT_TRUE(usage.gpu_percent().mean().empty());
  EXPECT_FALSE(server_.core().Resolve({}, "j")->has_usage());
}

TEST_F(UsageTest, LeavesOutImpossibleReadings) {
  for (const float wrong :
       {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity(), -1.0F}) {
    RunFor(absl::Seconds(4), 50, wrong);
  }
  EXPECT_THAT(Status().usage().cpu_percent().mean(),
              testing::AllOf(testing::SizeIs(6), testing::Each(50)));
}

TEST_F(UsageTest, IgnoresAStoredHistoryWhoseListsDisagree) {
  RunFor(absl::Seconds(4), 1, 1);
  v1::JobStatus stored = Status();
  stored.mutable_usage()->mutable_memory()->add_readings(1);
  server_.core().ResumeHistory(stored);
  EXPECT_EQ(Status().usage().memory().readings_size(), 2);
}

}  // namespace
}  // namespace muster
