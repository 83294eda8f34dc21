#include "deploy/launch/session/concurrency_limiter.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::ElementsAre;

TEST(ConcurrencyLimiter, OperationsStartInOrderAsOthersEnd) {
  EventLoop loop;
  ConcurrencyLimiter limiter(loop, 2, absl::InfiniteDuration());
  std::vector<int> started;
  std::vector<ConcurrencyLimiter::Permit> permits(5);
  for (int i = 0; i < 5; ++i) permits[i] = limiter.Acquire([&started, i] { started.push_back(i); });
  loop.RunUntil([&] { return !started.empty(); });
  EXPECT_THAT(started, ElementsAre(0, 1));
  limiter.Release(permits[2]);
  limiter.Release(permits[0]);
  loop.RunUntil([&] { return started.size() > 2; });
  EXPECT_THAT(started, ElementsAre(0, 1, 3));
}

TEST(ConcurrencyLimiter, TheFirstMayGoAlone) {
  EventLoop loop;
  ConcurrencyLimiter limiter(loop, 2, absl::InfiniteDuration(), /*first_alone=*/true);
  int started = 0;
  const ConcurrencyLimiter::Permit first = limiter.Acquire([&] { ++started; });
  for (int i = 0; i < 3; ++i) limiter.Acquire([&] { ++started; });
  loop.RunDue();
  EXPECT_EQ(started, 1);
  limiter.Release(first);
  loop.RunDue();
  EXPECT_EQ(started, 3);
}

TEST(ConcurrencyLimiter, AnOperationThatHangsHoldsNobodyUp) {
  EventLoop loop;
  ConcurrencyLimiter limiter(loop, 1, absl::Milliseconds(1));
  int started = 0;
  for (int i = 0; i < 3; ++i) limiter.Acquire([&] { ++started; });
  EXPECT_TRUE(loop.RunUntil([&] { return started == 3; }, absl::Minutes(1)));
}

}  // namespace
}  // namespace muster
