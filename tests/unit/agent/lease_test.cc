#include "client/agent/lease.h"

#include "gtest/gtest.h"

namespace muster {
namespace {

TEST(Lease, EachSuspensionShortensItOnce) {
  double suspended_s = 500;
  Lease lease(1000, [&] { return suspended_s; });
  EXPECT_FALSE(lease.DeductSuspension());
  suspended_s += 60;
  EXPECT_TRUE(lease.DeductSuspension());
  EXPECT_FALSE(lease.DeductSuspension());
  EXPECT_EQ(lease.until(), 940);
}

}  // namespace
}  // namespace muster
