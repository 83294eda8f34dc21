#include "gtest/gtest.h"
#include "tests/unit/core/test_server.h"

namespace muster {
namespace {

// To find who is missing costs O(tasks), so a caller who polls must not make the server do that.
TEST(BriefStatus, OfALargeGatheringJobComesFromItsLastReport) {
  TestServer server(/*durable=*/false);
  const auto add_agent = [&server](const char* id) {
    v1::RegisterRequest agent;
    agent.set_job("j");
    agent.set_agent_id(id);
    agent.mutable_shape()->add_roles()->set_name("worker");
    agent.mutable_shape()->mutable_roles(0)->set_count(1000);
    agent.mutable_offer()->add_slots();
    server.core().Handle({.id = server.NewCall()}, agent);
    server.TakeEffects();
  };
  const auto registered = [&server](bool brief) {
    v1::GetJobRequest request;
    request.set_brief(brief);
    server.core().Handle({.id = server.NewCall()}, request);
    v1::JobStatus status;
    EXPECT_TRUE(status.ParseFromString(server.TakeEffects().replies.at(0).message.value_or("")));
    return status.tasks_registered();
  };
  add_agent("a");
  EXPECT_EQ(registered(/*brief=*/true), 1);
  add_agent("b");
  EXPECT_EQ(registered(/*brief=*/true), 1);
  EXPECT_EQ(registered(/*brief=*/false), 2);
  server.SetTime(server.now() + absl::Seconds(1));
  EXPECT_EQ(registered(/*brief=*/true), 2);
}

}  // namespace
}  // namespace muster
