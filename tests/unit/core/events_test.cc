// A job's events stay few however large it is. transcripts/events.txt shows what they say.
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/event.h"
#include "tests/unit/core/test_server.h"

namespace muster {
namespace {

TEST(Events, AreBoundedForALargeJobAndAccountForEveryAgentAndTask) {
  constexpr int kAgents = 1000;
  constexpr int kSlots = 100;
  TestServer server(/*durable=*/false);
  for (int agent = 0; agent < kAgents; ++agent) {
    v1::AgentReport report;
    v1::RegisterRequest& request = *report.mutable_register_();
    request.set_job("j");
    request.set_agent_id(absl::StrCat(agent));
    v1::Role& role = *request.mutable_shape()->add_roles();
    role.set_name("worker");
    role.set_count(kAgents * kSlots);
    for (int slot = 0; slot < kSlots; ++slot) request.mutable_offer()->add_slots();
    server.core().Handle({.id = server.NewCall()}, report);
  }
  std::vector<v1::Event> events = server.TakeEffects().events;

  v1::AgentReport exits;
  for (int slot = 0; slot < kSlots; ++slot) {
    v1::SlotReport& report = *exits.add_slots();
    report.set_slot(slot);
    report.mutable_state()->set_phase(v1::TaskState::ENDED);
    report.mutable_state()->mutable_exit();
  }
  for (CallId stream = 1; stream <= kAgents; ++stream) server.core().Handle({.id = stream}, exits);
  for (const v1::Event& event : server.TakeEffects().events) events.push_back(event);
  server.core().CheckInvariants();

  int registered = 0;
  int exited = 0;
  for (const v1::Event& event : events) {
    registered += event.has_agent_registered() ? 1 : 0;
    if (event.omitted().kind() == "agent_registered") registered += event.omitted().count();
    exited += event.tasks_exited().count();
    EXPECT_LT(event.ByteSizeLong(), 200) << DescribeEvent(event);
  }
  EXPECT_EQ(registered, kAgents);
  EXPECT_EQ(exited, kAgents * kSlots);
  EXPECT_LT(events.size(), 300);
  EXPECT_TRUE(events.front().has_job_created());
  EXPECT_EQ(events.back().job_ended().verdict().result(), v1::Verdict::SUCCEEDED);
}

TEST(Events, ThoseOmittedAreCountedAfterAMinuteAndThenComeAgain) {
  TestServer server(/*durable=*/false);
  v1::CreateJobRequest job;
  job.set_id("launched");
  job.set_name("j");
  job.mutable_shape()->add_roles()->set_name("worker");
  server.core().Handle({.id = server.NewCall()}, job);
  for (int i = 0; i < 300; ++i) server.core().Notify("launched", absl::StrCat("notice ", i));
  EXPECT_EQ(server.TakeEffects().events.back().notice().text(), "notice 255");

  server.SetTime(server.now() + absl::Minutes(1));
  server.core().Notify("launched", "later");
  std::vector<std::string> lines;
  for (const v1::Event& event : server.TakeEffects().events) lines.push_back(DescribeEvent(event));
  EXPECT_THAT(lines, testing::IsSupersetOf({"attempt 0: left out 44 more events of the kind notice",
                                            "attempt 0: notice: later"}));
}

}  // namespace
}  // namespace muster
