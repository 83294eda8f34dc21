#include "gtest/gtest.h"
#include "proto/tasks.h"
#include "tests/unit/core/test_server.h"

namespace muster {
namespace {

TEST(Barriers, OneForEachStepDoNotPileUp) {
  constexpr int kTasks = 256;
  TestServer server(/*durable=*/true);
  v1::RegisterRequest agent;
  agent.set_job("j");
  agent.set_agent_id("a");
  agent.mutable_shape()->add_roles()->set_name("worker");
  agent.mutable_shape()->mutable_roles(0)->set_count(kTasks);
  for (int i = 0; i < kTasks; ++i) agent.mutable_offer()->add_slots();
  server.core().Handle({.id = server.NewCall()}, agent);

  const auto replies = [&] {
    const size_t early = server.TakeEffects().replies.size();
    while (server.has_uncommitted()) server.Commit();
    return early + server.TakeEffects().replies.size();
  };
  const auto arrive = [&](int step, int tasks) {
    for (int i = 0; i < tasks; ++i) {
      v1::BarrierRequest request;
      request.set_name(absl::StrCat(step));
      request.set_request_id("r");
      *request.mutable_task() = MakeTaskId("worker", i);
      server.core().Handle({.id = server.NewCall()}, request);
    }
    return replies();
  };
  ASSERT_EQ(replies(), 1);
  for (int step = 0; step < 1024; ++step) ASSERT_EQ(arrive(step, kTasks), kTasks);
  const size_t rows = server.disk().size();
  server.Crash();
  server.Start();
  for (int step = 1024; step < 1100; ++step) ASSERT_EQ(arrive(step, kTasks), kTasks);

  EXPECT_EQ(server.disk().size(), rows);
  EXPECT_EQ(arrive(1000, 1), 1) << "a recent retry still passes";
}

}  // namespace
}  // namespace muster
