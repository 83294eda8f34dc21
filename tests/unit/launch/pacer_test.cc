#include "deploy/launch/pacer.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::ElementsAre;

TEST(Pacer, TurnsComeInOrderAsOthersEnd) {
  EventLoop loop;
  Pacer pacer(loop, 2, absl::InfiniteDuration());
  std::vector<int> gone;
  std::vector<Pacer::Turn> turns(5);
  for (int i = 0; i < 5; ++i) turns[i] = pacer.Await([&gone, i] { gone.push_back(i); });
  loop.RunUntil([&] { return !gone.empty(); });
  EXPECT_THAT(gone, ElementsAre(0, 1));
  pacer.End(turns[2]);
  pacer.End(turns[0]);
  loop.RunUntil([&] { return gone.size() > 2; });
  EXPECT_THAT(gone, ElementsAre(0, 1, 3));
}

TEST(Pacer, TheFirstMayGoAlone) {
  EventLoop loop;
  Pacer pacer(loop, 2, absl::InfiniteDuration(), /*first_alone=*/true);
  int gone = 0;
  const Pacer::Turn first = pacer.Await([&] { ++gone; });
  for (int i = 0; i < 3; ++i) pacer.Await([&] { ++gone; });
  loop.RunDue();
  EXPECT_EQ(gone, 1);
  pacer.End(first);
  loop.RunDue();
  EXPECT_EQ(gone, 3);
}

TEST(Pacer, ATurnThatHangsHoldsNobodyUp) {
  EventLoop loop;
  Pacer pacer(loop, 1, absl::Milliseconds(1));
  int gone = 0;
  for (int i = 0; i < 3; ++i) pacer.Await([&] { ++gone; });
  EXPECT_TRUE(loop.RunUntil([&] { return gone == 3; }, absl::Minutes(1)));
}

}  // namespace
}  // namespace muster
