#include "proto/log_room.h"

#include "gtest/gtest.h"
#include "proto/limits.h"

namespace muster {
namespace {

TEST(RoomForLogs, KeepsTheFloorOfTheTightestLimit) {
  const SpaceLimit disk = {.size = 1000 * kGiB, .free = 500 * kGiB};
  EXPECT_EQ(RoomForLogs({disk}, kGiB), 496 * kGiB);
  EXPECT_EQ(RoomForLogs({disk, {.size = 20 * kGiB, .free = 3 * kGiB}}, kGiB), 2 * kGiB);
  EXPECT_EQ(RoomForLogs({{.size = 20 * kGiB, .free = kGiB}, disk}, kGiB), 0);
}

TEST(RoomForLogs, ATinyLogGrowsEvenPastASoftQuota) {
  const SpaceLimit exceeded = {.size = 20 * kGiB, .free = -kGiB};
  EXPECT_EQ(RoomForLogs({exceeded}, kMiB), 3 * kMiB);
  EXPECT_EQ(RoomForLogs({exceeded}, 5 * kMiB), 0);
}

}  // namespace
}  // namespace muster
