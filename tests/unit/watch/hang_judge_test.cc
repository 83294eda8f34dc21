#include "service/core/watch/hang_judge.h"

#include <random>

#include "gmock/gmock.h"
#include "proto/tasks.h"
#include "service/core/watch/stragglers.h"
#include "tests/unit/watch/groups.h"

namespace muster {
namespace {

using ::testing::ElementsAre;

constexpr auto kUnknown = v1::StackGroup::UNKNOWN;
constexpr auto kRunning = v1::StackGroup::RUNNING;
constexpr auto kWaiting = v1::StackGroup::WAITING;
constexpr auto kStuck = v1::StackGroup::STUCK;
constexpr auto kStopped = v1::StackGroup::STOPPED;

v1::StackGroup SpinningAt(const std::vector<int>& ranks, int line) {
  v1::StackGroup group = RanksAt(ranks, kStuck, line);
  group.set_may_wait(true);
  return group;
}

std::string Suspects(v1::Stacks stacks, const std::vector<v1::TaskId>& exited = {}) {
  const std::optional<HangFinding> finding = JudgeHang(stacks, exited);
  if (!finding) return "no hang";
  return finding->suspects.empty() ? "cannot tell" : FormatTasks(finding->suspects);
}

std::string SuspectsAmong(const std::vector<v1::StackGroup>& groups) {
  return Suspects(StacksOf(groups));
}

TEST(JudgeHang, NamesTheTaskThatDoesNotWait) {
  v1::Stacks stacks = StacksOf({RanksAt({0, 1, 3}, kWaiting, 65), RanksAt({2}, kStuck, 49)});
  EXPECT_EQ(
      JudgeHang(stacks, {}).value().summary,
      "worker:2 on n2 is stuck at train.py:49 in main; worker:0-1,3 wait for it at train.py:65");
  EXPECT_TRUE(stacks.groups(0).suspect());
  EXPECT_FALSE(stacks.groups(1).suspect());
  EXPECT_EQ(SuspectsAmong({RanksAt({0}, kWaiting, 65), RanksAt({1}, kRunning, 49)}), "worker:1");
  EXPECT_EQ(SuspectsAmong({RanksAt({0}, kWaiting, 65), RanksAt({1}, kStopped, 65)}), "worker:1");
}

TEST(JudgeHang, DoesNotSayThatATaskWaitsForItself) {
  v1::Stacks stacks = StacksOf({RanksAt({0}, kWaiting, 65), RanksAt({0}, kStuck, 49)});
  EXPECT_THAT(JudgeHang(stacks, {}).value().summary,
              ::testing::EndsWith("; another process of worker:0 waits for it at train.py:65"));
}

TEST(JudgeHang, AStuckMajorityDoesNotPutTheBlameOnTheTaskThatWaitsForIt) {
  EXPECT_EQ(SuspectsAmong({RanksAt({0}, kWaiting, 65), RanksAt({1, 2}, kStuck, 49)}), "worker:1-2");
  EXPECT_EQ(SuspectsAmong({RanksAt({0}, kWaiting, 65), SpinningAt({1, 2}, 49)}), "worker:1-2");
}

TEST(JudgeHang, ATaskThatIsOnlyLateIsNotNamedBesideAStuckOne) {
  EXPECT_EQ(SuspectsAmong(
                {RanksAt({0}, kWaiting, 65), RanksAt({1}, kRunning, 60), RanksAt({2}, kStuck, 49)}),
            "worker:2");
}

TEST(JudgeHang, TakesTasksThatSpinOnOneLineToWait) {
  EXPECT_EQ(SuspectsAmong({SpinningAt({0, 1}, 70), RanksAt({2}, kRunning, 49)}), "worker:2");
  EXPECT_EQ(SuspectsAmong({SpinningAt({0}, 70), RanksAt({1}, kStuck, 49)}), "worker:1");
  EXPECT_EQ(SuspectsAmong({SpinningAt({0}, 70), SpinningAt({1}, 49)}), "cannot tell");
  EXPECT_EQ(SuspectsAmong({SpinningAt({0}, 70), RanksAt({1}, kRunning, 49)}), "no hang");
}

TEST(JudgeHang, NamesAMinorityOnlyIfEveryTaskIsSeen) {
  v1::Stacks stacks = StacksOf({RanksAt({0, 1}, kWaiting, 65), RanksAt({2}, kWaiting, 80)});
  EXPECT_EQ(Suspects(stacks), "worker:2");
  EXPECT_EQ(Suspects(stacks, {MakeTaskId("worker", 3)}), "cannot tell");
  v1::Stacks with_unknown = stacks;
  *with_unknown.add_groups() = RanksAt({3}, kUnknown, 0);
  EXPECT_EQ(Suspects(with_unknown), "cannot tell");
  stacks.add_unread()->set_tasks("worker:3");
  EXPECT_EQ(Suspects(stacks), "cannot tell");
  EXPECT_EQ(SuspectsAmong({RanksAt({0, 1}, kWaiting, 65), RanksAt({2, 3}, kWaiting, 80)}),
            "cannot tell");
}

TEST(JudgeHang, AWaitOfAllIsAsOldAsTheLastArrival) {
  v1::Stacks stacks = StacksOf({RanksAt({0}, kWaiting, 61, 1), RanksAt({1}, kWaiting, 61, 13)});
  EXPECT_EQ(JudgeHang(stacks, {}).value().waited, absl::Seconds(1));
}

TEST(JudgeHang, SeesNoHangWithoutPeers) {
  v1::StackGroup sleeping = RanksAt({0, 1}, kStuck, 5);
  v1::StackGroup other = RanksAt({2}, kStuck, 9);
  sleeping.set_has_peers(false);
  other.set_has_peers(false);
  EXPECT_EQ(SuspectsAmong({sleeping, other}), "no hang");
  EXPECT_EQ(SuspectsAmong({RanksAt({0}, kWaiting, 65)}), "no hang");
  EXPECT_EQ(SuspectsAmong({RanksAt({0, 1}, kStopped, 65)}), "no hang");
  other.set_ranked(false);
  EXPECT_EQ(SuspectsAmong({RanksAt({0, 1}, kWaiting, 65), other}), "cannot tell");
}

// Samples six periods of each task, which waits for that share of its time.
std::vector<int> StragglersAmong(const std::vector<double>& shares, std::mt19937& random,
                                 int long_evaluations = 0) {
  constexpr int kSamples = 45;
  std::vector<v1::WaitHistory> histories(shares.size());
  std::vector<const v1::WaitHistory*> pointers;
  for (size_t task = 0; task < shares.size(); ++task) {
    for (int period = 0; period < 6; ++period) {
      const double share = period >= long_evaluations ? shares[task] : task == 0 ? 0 : 1;
      histories[task].add_shares(
          static_cast<float>(std::binomial_distribution(kSamples, share)(random)) / kSamples);
    }
    histories[task].set_samples(6 * kSamples);
    pointers.push_back(&histories[task]);
  }
  return FindStragglers(pointers);
}

TEST(FindStragglers, NamesTheSlowTaskAndNoTaskOfAnEvenJob) {
  std::mt19937 random(1);
  int named = 0;
  int named_for_evaluating = 0;
  for (int run = 0; run < 200; ++run) {
    const std::vector<int> found = StragglersAmong({0.28, 0.05, 0.28, 0.28}, random);
    named += found.empty() ? 0 : 1;
    if (!found.empty()) {
      EXPECT_THAT(found, ElementsAre(1));
    }
    EXPECT_THAT(StragglersAmong(std::vector(run + 2, run / 200.0), random), ElementsAre());
    named_for_evaluating +=
        std::ssize(StragglersAmong({0.2, 0.2, 0.2, 0.2}, random, /*long_evaluations=*/2));
  }
  EXPECT_GE(named, 190);
  EXPECT_LE(named_for_evaluating, 4);
}

}  // namespace
}  // namespace muster
