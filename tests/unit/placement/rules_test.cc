#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/limits.h"
#include "tests/unit/placement/cluster.h"

namespace muster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Placing : public ::testing::Test, public Cluster {
 protected:
  void Hosts(const std::vector<int>& slots) {
    for (const int count : slots) Host(count);
  }
};

TEST_F(Placing, PacksInTheOrderOfOffers) {
  Hosts({2, 3, 2});
  Role("worker", 4);
  EXPECT_EQ(Show(), "a a b b");
}

TEST_F(Placing, SpreadsAsEvenlyAsRoomAllows) {
  Hosts({1, 8, 8});
  Role("worker", 6).set_strategy(v1::Role::SPREAD);
  EXPECT_EQ(Show(), "a b b b c c");
}

TEST_F(Placing, TheChiefStartsOnTheFirstHost) {
  Hosts({2, 2});
  Role("ps", 1);
  Role("worker", 2);
  Role("chief", 1);
  EXPECT_EQ(Show(), "b | a b | a");
}

TEST_F(Placing, TheEarlierClaimWinsAndTheRestFlowAroundIt) {
  Host(2);
  Claim(Host(0), "worker", 0);
  Claim(Host(0), "worker", 0);
  Role("worker", 3);
  EXPECT_EQ(Show(), "b a a");
}

TEST_F(Placing, AClaimBeyondWhatARangeReachesLeavesNoGap) {
  Host(2);
  Claim(Host(0), "worker", 5);
  Role("worker", 8).set_min_count(2);
  EXPECT_EQ(Show(), "a a");
}

TEST_F(Placing, ARoleTakesItsOwnSlotsBeforeOpenOnes) {
  Host(1);
  Claim(Host(0), "worker");
  Role("worker", 1);
  Role("ps", 1);
  EXPECT_EQ(Show(), "b | a");
}

TEST_F(Placing, ARoleThatCanRunAnywhereGivesWay) {
  Hosts({2, 2});
  Role("worker", 2);
  Role("ps", 2).add_hosts("a");
  EXPECT_EQ(Show(), "b b | a a");
}

TEST_F(Placing, SmallTasksGiveWayToALargeOne) {
  Host(8, 0, 4);
  Host(8, 0, 2);
  Role("worker", 2).mutable_resources()->set_cpus(1);
  Role("ps", 1).mutable_resources()->set_cpus(4);
  EXPECT_EQ(Show(), "b b | a");
  EXPECT_THAT((*Placement())[1][0].cpus, ElementsAre(0, 1, 2, 3));
}

TEST_F(Placing, BusyDevicesArePassedOver) {
  Host(4, 4).mutable_inventory()->mutable_devices(1)->set_busy("in use by pid 7");
  Host(4, 4);
  Role("worker", 3, 2);
  EXPECT_EQ(Show(), "a0,2 b0,1 b2,3");
}

TEST_F(Placing, EveryGpuIsTakenBeforeATaskGoesWithout) {
  Host(4);
  Host(4, 2);
  v1::Resources& wants = *Role("worker", 3, 1).mutable_resources();
  wants.add_device_types("gpu");
  wants.add_device_types("cpu");
  EXPECT_EQ(Show(), "a b0 b1");
  EXPECT_EQ((*Placement())[0][0].device_type, "cpu");
}

TEST_F(Placing, SharedDevicesAreUsedInTurnAndNeverAnExclusiveOne) {
  Host(8, 3);
  Role("worker", 3, 1).mutable_resources()->add_shared_types("gpu");
  Role("ps", 1, 1);
  EXPECT_EQ(Show(), "a1 a2 a1 | a0");
}

TEST_F(Placing, ARangeTakesWhatTheOthersLeave) {
  Hosts({2, 3});
  Role("worker", 0);
  Role("ps", 1);
  Role("board", 1);
  EXPECT_EQ(Show(), "a a b | b | b");
}

TEST_F(Placing, ASidecarWithoutRoomHasNoOffer) {
  Host(2);
  Role("board", 1);
  Role("worker", 2);
  EXPECT_EQ(Show(), "- | a a");
}

TEST_F(Placing, NodesBeyondTheMostAreSpares) {
  Hosts({2, 2, 2});
  Role("worker", 0);
  shape.set_max_nodes(2);
  EXPECT_EQ(Show(), "a a b b");
  shape.set_min_nodes(4);
  shape.set_max_nodes(4);
  EXPECT_EQ(Show(), "asked for 4 nodes, but there are 3");
}

TEST_F(Placing, ALimitOnNodesPicksHostsThatSuffice) {
  for (const int gpus : {1, 0, 2, 2}) Host(2, gpus);
  Role("worker", 4, 1);
  shape.set_max_nodes(2);
  EXPECT_EQ(Show(), "c0 c1 d0 d1");
}

TEST_F(Placing, ASpareTakesOnlyTheLostHostsRanks) {
  Hosts({2, 2, 2});
  Role("worker", 4);
  JobPlacement previous = *Placement();
  offers.pop_front();
  for (SlotAssignment& assignment : previous[0]) --assignment.offer;
  EXPECT_EQ(Show(previous), "c c b b");
}

TEST_F(Placing, AJobThatChangesSizeIsNumberedAfresh) {
  Hosts({1, 1, 1});
  Role("worker", 0);
  EXPECT_EQ(Show({{{.offer = 1}, {.offer = 0}}}), "a b c");
}

TEST_F(Placing, AShortageSaysWhatWasAskedAndWhatIsFreeWhere) {
  Host(8, 2).mutable_inventory()->mutable_devices(0)->set_busy("in use by pid 7");
  Host(8);
  Role("worker", 4, 1);
  EXPECT_EQ(Placement().status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(Show(),
            "asked for 4 worker tasks with 1 GPU each, but there is room for 1. Free: a has 1 of 2 "
            "GPUs (GPU 0 is in use by pid 7); b has no GPU");
}

TEST_F(Placing, AShortageOnManyHostsStaysShort) {
  Hosts(std::vector(1000, 1));
  Role("worker", 1001);
  EXPECT_THAT(Show(), HasSubstr("l has 1 slot; and 988 more hosts"));
}

// Anything quadratic here would run for hours.
TEST_F(Placing, TheLargestJobIsPlacedAndKeepsItsSlots) {
  constexpr int kHosts = kMaxTasks / 8;
  Hosts(std::vector(kHosts, 8));
  Role("worker", kMaxTasks / 2).set_strategy(v1::Role::SPREAD);
  v1::Role& held = Role("ps", 0);
  for (int i = 0; i < kHosts / 2; ++i) held.add_hosts(offers[i].name());
  const absl::StatusOr<JobPlacement> placement = Placement();
  ASSERT_TRUE(placement.ok()) << placement.status();
  EXPECT_EQ((*placement)[1].size(), kMaxTasks / 2);
  EXPECT_TRUE(*Placement(*placement) == *placement);
}

}  // namespace
}  // namespace muster
